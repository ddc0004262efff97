"""Time uqbench beside plain PyTorch, on one thread; `make speed` runs this.

It writes speed.csv (each work against its yardstick, once their outputs are seen to agree),
speed-rate.csv (prediction against the matrix-multiply rate) and speed-scaling.csv (time and memory
at ten times the draws and ten times the images).
"""
