"""How functions are compiled, and how they work on sixteen frequencies at once."""
