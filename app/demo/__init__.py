"""Synthetic people, drawn by code, for the demo and the tests. None is a real person."""
