// What Foveal asks of the compiler.
#pragma once

#if defined(__ASSOCIATIVE_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Foveal needs infinities and NaN to mask scores: compile this file without -ffast-math."
#endif

#if defined(__x86_64__) && !(defined(__AVX2__) && defined(__FMA__)) && !defined(FOVEAL_PORTABLE)
#pragma message(                                                           \
    "Foveal runs several times slower without AVX2 and FMA: compile with " \
    "-march=native, or define FOVEAL_PORTABLE to accept that.")
#endif

// One call left in an inner loop spills every vector register, so inlining is not left to chance.
// A FOVEAL_KERNEL is compiled once, with all that it calls inlined, users' lambdas included.
// GCC does that from the top; Clang needs each FOVEAL_INLINE on the way to say so.
#ifdef __clang__
#define FOVEAL_NOINLINE [[gnu::noinline]]
#else
#define FOVEAL_NOINLINE [[gnu::noinline, gnu::noclone]]
#endif

#if defined(__clang__) && defined(__OPTIMIZE__)
#define FOVEAL_INLINE [[gnu::always_inline, gnu::flatten]] inline
#else
#define FOVEAL_INLINE inline
#endif

#define FOVEAL_KERNEL FOVEAL_NOINLINE [[gnu::flatten]]
#define FOVEAL_COLD FOVEAL_NOINLINE [[gnu::cold]]
#define FOVEAL_UNROLL _Pragma("GCC unroll 16")

// GCC needs telling. Clang does not, and warns wherever it cannot comply.
#if defined(__clang__)
#define FOVEAL_VECTORIZE
#elif defined(_OPENMP)
#define FOVEAL_VECTORIZE _Pragma("omp simd")
#else
#define FOVEAL_VECTORIZE _Pragma("GCC ivdep")
#endif
