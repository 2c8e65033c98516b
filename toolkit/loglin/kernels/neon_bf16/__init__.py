"""The neon_bf16 builds of the vectorised kernels."""
