"""Embedding stored crops, keeping the index current, and searching it."""
