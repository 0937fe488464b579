"""Storing uploaded crops. `gallery.backfill` then embeds them, which makes them searchable."""
