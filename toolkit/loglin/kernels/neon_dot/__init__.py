"""The neon_dot builds of the vectorised kernels."""
