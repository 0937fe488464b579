"""What people touch: HTTP routes, the command line, the scheduler and the demo."""
