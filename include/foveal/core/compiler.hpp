// What Foveal asks of the compiler.
#pragma once

#if defined(__ASSOCIATIVE_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Foveal needs infinities and NaN to mask scores: compile this file without -ffast-math."
#endif

#if defined(__x86_64__) && !(defined(__AVX2__) && defined(__FMA__)) && !defined(FOVEAL_PORTABLE)
#pragma message(                                                              \
    "Foveal runs several times slower without AVX2 and FMA: compile with "    \
    "-march=native, or define FOVEAL_PORTABLE to accept that.")
#endif

// One call left in an inner loop spills every vector register, so inlining is not left to chance.
#ifdef __OPTIMIZE__
#define FOVEAL_INLINE [[gnu::always_inline]] inline
#define FOVEAL_FLATTEN [[gnu::flatten]]
#else
#define FOVEAL_INLINE inline
#define FOVEAL_FLATTEN
#endif

#define FOVEAL_NOINLINE [[gnu::noinline]]
#define FOVEAL_COLD [[gnu::noinline, gnu::cold]]
#define FOVEAL_UNROLL _Pragma("GCC unroll 16")

#ifdef _OPENMP
#define FOVEAL_VECTORIZE _Pragma("omp simd")
#else
#define FOVEAL_VECTORIZE
#endif
