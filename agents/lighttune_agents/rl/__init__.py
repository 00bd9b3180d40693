"""Reinforcement learning: trained with Stable-Baselines3, run from plain arrays."""
