"""Time uqbench beside plain PyTorch, on one thread; `make speed` runs this.

The part `passes` writes speed.csv (each work against its yardstick, once their outputs are seen to
agree) and speed-rate.csv (prediction against the matrix-multiply rate). The other parts write
speed-scaling.csv (time and memory at ten times the draws and ten times the images),
speed-features.csv (each feature against a script written by hand) and speed-commands.csv (whole
commands against those of another checkout).
"""
