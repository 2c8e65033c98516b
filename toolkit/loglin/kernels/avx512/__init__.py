"""The avx512 builds of the vectorised kernels."""
