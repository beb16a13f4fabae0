"""Choosing CPUs: pure functions of a topology, what is free and a request."""
