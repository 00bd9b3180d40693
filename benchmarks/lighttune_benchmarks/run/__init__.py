"""Runs agents on paired episodes, and keeps the results."""
