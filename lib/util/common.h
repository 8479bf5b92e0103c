/* Small helpers that every layer uses. */
#ifndef RDMAI_UTIL_COMMON_H
#define RDMAI_UTIL_COMMON_H

#include <rdma_binding.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define CACHE_LINE ((size_t)64)

/* Leaves the function with the status of a step that failed. */
#define TRY(step)                                                                                  \
    do {                                                                                           \
        const rdma_status_t tried = (step);                                                        \
        if (UNLIKELY(tried != RDMA_SUCCESS))                                                       \
            return tried;                                                                          \
    } while (0)

struct stretch {
    char *base;
    size_t size;
};

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* By how much `size` exceeds `other`, or 0. */
static inline size_t excess(size_t size, size_t other)
{
    return size - min_size(size, other);
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

static inline char *align_up(char *address, size_t unit)
{
    return address + (round_up((uintptr_t)address, unit) - (uintptr_t)address);
}

static inline size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* A hash in which each bit depends on all of `x`. No two numbers have the same. */
static inline uint64_t mix_bits(uint64_t x)
{
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 29) * 0x9e3779b97f4a7c15U;
    return x ^ x >> 32;
}

/* Whether `size` bytes at `offset` lie within `limit` bytes. Cannot overflow. */
static inline bool fits(size_t offset, size_t size, size_t limit)
{
    return size <= limit && offset <= limit - size;
}

/* Whether any of these bytes, which may be NULL, lies from `start` up to `end`. */
static inline bool overlaps(const char *bytes, size_t size, uintptr_t start, uintptr_t end)
{
    return bytes && max_size(start, (uintptr_t)bytes) < min_size(end, (uintptr_t)bytes + size);
}

/* How far ahead a loop prefetches bytes that it takes in order, and that another core has cached.
 */
#define STREAM_AHEAD KIB

/* Neither faults, so the address may lie outside any object. */
static ALWAYS_INLINE void prefetch_to_read(uintptr_t address)
{
    __builtin_prefetch((const void *)address);
}

static ALWAYS_INLINE void prefetch_to_write(uintptr_t address)
{
#if defined(__x86_64__) /* the builtin asks for ownership only under -mprfchw */
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((const void *)address, 1);
#endif
}

/* memcpy, without the call for the sizes of scalars. */
static ALWAYS_INLINE void copy_bytes(char *to, const char *from, size_t size)
{
    if (LIKELY(size == 8)) {
        memcpy(to, from, 8);
    } else if (size >= 4 && size < 8) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 8 && size <= 16) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else {
        memcpy(to, from, size);
    }
}

#endif
