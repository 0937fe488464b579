"""Making pseudo-labels: cluster the tracks, then make the clusters obey the human labels."""
