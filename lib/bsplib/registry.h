/* Registrations: which slot an address names, and the pushes and pops of this superstep. */
#ifndef RDMAI_BSP_REGISTRY_H
#define RDMAI_BSP_REGISTRY_H

#include <rdma.h>
#include <stdbool.h>

struct registration {
    const void *address;
    rdma_slot_t slot;          /* 0 until it takes effect */
    struct registration *next; /* in its bucket, where the latest come first */
    int64_t serial;            /* counts pushes from 1, so it is the same on all processes */
    size_t size;
    bool popped;
    bool null_everywhere;
};

struct changes {
    struct registration **items;
    size_t count;
    size_t capacity;
};

struct registry {
    struct registration **buckets; /* NULL before the first push */
    unsigned bits;                 /* there are 2^bits buckets */
    size_t count;
    int64_t serial;
    bool transfers; /* this superstep has a put or a get */
    struct changes pushes;
    struct changes pops; /* an item is NULL until the other processes have said what NULL means */
};

extern __attribute__((visibility("hidden"))) struct registry rdmai_bsp_registry;

static inline struct registration **bucket_of(const struct registry *registry, const void *address)
{
    return &registry->buckets[(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >>
                              (64 - registry->bits)];
}

/* Where the search for an address starts. Other addresses share the list. */
static inline struct registration *candidates(const void *address)
{
    return rdmai_bsp_registry.buckets ? *bucket_of(&rdmai_bsp_registry, address) : NULL;
}

/* These are collective, and need all processes to have pushed and popped equally often. */
void rdmai_bsp_match_pushes(void);
void rdmai_bsp_match_pops(rdma_t *ctx);
void rdmai_bsp_apply_changes(rdma_t *ctx);

void rdmai_bsp_free_registry(void);

#endif
