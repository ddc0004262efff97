"""The built-in data sets: one file each, discovered by the core."""
