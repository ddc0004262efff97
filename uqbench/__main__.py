"""`python -m uqbench`."""

from uqbench._cli import main

main()
