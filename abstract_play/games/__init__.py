"""Text games on the Z-machine. NumPy only: nothing here imports JAX."""
