"""Regression traces: what pins a released env's trajectories, and their comparison with another revision."""
