// Sums of products of unsigned and signed bytes. AVX2 is twice as fast if it keeps each lane as two sums of
// 16 bits, which wrap around, and adds those up only now and then.
#pragma once
#include "vector.h"

#define UNINLINED_VOID __attribute__((noinline)) void

#if defined(__AVX2__) && !defined(__AVX512BF16__)
// A tile needs all 16 registers. Given intrinsics, GCC copies the sums about and spills some.
THIN vint add_byte_products(vint a, vint b, vint sum) {
    vint products;
    __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                     : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
}
THIN vint widen(vint sum) { return (vint)_mm256_madd_epi16((__m256i)sum, _mm256_set1_epi16(1)); }
#else
THIN vint add_byte_products(vint a, vint b, vint sum) { return dot_int8(a, b, sum); }
THIN vint widen(vint sum) { return sum; }
#endif
