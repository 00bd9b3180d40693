"""The link over time: HARQ, delayed feedback and the slot loop."""
