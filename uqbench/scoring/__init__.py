"""`uqbench score`, which scores predictions that were made outside uqbench."""
