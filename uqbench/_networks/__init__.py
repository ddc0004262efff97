"""Main networks, evaluated for many weight vectors at once."""
