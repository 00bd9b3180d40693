"""The channel as the slot loop meets it: computed ahead, a window at a time."""
