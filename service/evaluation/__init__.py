"""Measuring a model: the held-out people, the five gates, and test sets."""
