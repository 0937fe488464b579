"""Building a release from an update's inputs: train, export, judge and store."""
