"""What is stored: the tables, the queries on them, the journal and the blobs."""
