"""The neon builds of pyx/simd."""
