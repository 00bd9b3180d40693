"""Speed and memory. This file imports nothing, because the measured processes load it too."""
