"""Measures containers for /usage and /metrics. The agent imports this only once someone asks."""
