/* Keeps the library's arithmetic from trapping, whatever exceptions the program has enabled. */
#ifndef RDMAI_UTIL_FLOAT_ENV_H
#define RDMAI_UTIL_FLOAT_ENV_H

#ifdef __SSE2_MATH__
#include <xmmintrin.h>
#else
#include <fenv.h>
#endif

/* Between these two, no arithmetic traps, and the caller sees none of the flags that it raises. On
 * x86 the standard calls save the x87 unit too, which costs more than a small halo. */
#ifdef __SSE2_MATH__
typedef unsigned float_state_t;

static inline void hold_float_exceptions(float_state_t *saved)
{
    *saved = _mm_getcsr();
    _mm_setcsr(*saved | _MM_MASK_MASK);
}

static inline void restore_float_exceptions(const float_state_t *saved)
{
    _mm_setcsr(*saved);
}
#else
typedef fenv_t float_state_t;

static inline void hold_float_exceptions(float_state_t *saved)
{
    feholdexcept(saved);
}

static inline void restore_float_exceptions(const float_state_t *saved)
{
    fesetenv(saved);
}
#endif

#endif
