"""What a user sets: a scenario's fields, the shipped presets, scenario files and the ranges of seeds."""
