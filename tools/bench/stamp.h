/* The data that is sent. */
#ifndef BENCH_STAMP_H
#define BENCH_STAMP_H

#include <stddef.h>
#include <stdint.h>

/* Differs by step, sender and place, so that stale, reflected and misplaced words are all wrong. */
static inline uint64_t stamp(uint64_t serial, int sender, size_t place)
{
    return (2 * serial + (uint64_t)sender) * UINT64_C(0x9e3779b97f4a7c15) + place;
}

#endif
