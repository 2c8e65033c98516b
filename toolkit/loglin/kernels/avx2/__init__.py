"""The avx2 builds of pyx/simd."""
