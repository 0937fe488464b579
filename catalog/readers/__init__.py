"""Users' files, in the formats that they come in, read into plain records."""
