"""Reads measured logs: the table in a file or a DataFrame, its clock, and whose rows it holds."""
