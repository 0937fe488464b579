"""Readers of the files that users bring. None of them touches the database."""
