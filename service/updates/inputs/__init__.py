"""What an update learns from and is judged by."""
