"""The portable builds of pyx/simd."""
