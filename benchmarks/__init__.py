"""The built-in benchmarks: one file each, discovered by the core."""
