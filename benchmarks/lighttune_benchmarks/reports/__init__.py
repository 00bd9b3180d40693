"""Leaderboards, and the files made from them."""
