"""The one simulator behind every family: cells of one or more users, played slot by slot."""
