"""Decoded training images, their augmentation, and the sampling of batches."""
