"""Rules for rare errors. ACKs say little there, so each takes a margin off the reports."""
