"""What the scripts share: servers and timing, the baseline, and synthetic galleries."""
