"""The neon builds of the vectorised kernels."""
