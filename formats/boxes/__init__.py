"""Boxes from trackers and annotation tools, and the frames that they are cut out of."""
