"""Looking at stored crops, with their batches and cameras, and exporting them for a case."""
