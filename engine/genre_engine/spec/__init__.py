"""The models of a preset, and its expansion into runs. Nothing here imports torch or NumPy."""
