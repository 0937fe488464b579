"""The kinds of index, each of which does what `index.py` describes."""
