"""Choosing the questions and suggestions that are most worth an annotator's time."""
