"""The avx2 builds of the vectorised kernels."""
