"""Packets and queues, for users who share a cell."""
