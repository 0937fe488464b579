"""What is stored: tables, queries and blobs, and readers of the files that users bring."""
