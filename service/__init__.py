"""The operations that routes, commands and the scheduler call, in a package for each subject."""
