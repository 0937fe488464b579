"""The commands. Each imports its operation only when run, so that --help answers at once."""
