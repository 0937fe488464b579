"""Erasure, retention, legal holds, and retraining without those who were erased."""
