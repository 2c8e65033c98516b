"""The portable builds of the vectorised kernels."""
