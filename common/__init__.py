"""What every other package may use: errors, progress reports, times and names."""
