"""The avx512 builds of pyx/simd."""
