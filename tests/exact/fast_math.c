/* The host's loops again, under other names. This file is compiled with -ffast-math. */
#define rdmai_exact_loops fast_math_loops
#define rdmai_exact_add_host fast_math_add_host
#include "exact/host.c" /* NOLINT(bugprone-suspicious-include) */
