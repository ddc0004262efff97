"""The built-in methods: one file each, discovered by the core."""
