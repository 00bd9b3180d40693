"""From a network's log to a twin, which is a suite of links that would have produced it, and on to advice."""
