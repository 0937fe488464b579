"""The training recipes: `open`, which is the default, and the published SPRED."""
