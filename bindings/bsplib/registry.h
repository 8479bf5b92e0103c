/* Registrations: which slot an address names, and the pushes and pops of this superstep. */
#ifndef RDMAI_BSP_REGISTRY_H
#define RDMAI_BSP_REGISTRY_H

#include <rdma.h>
#include <stdbool.h>

/* The registrations of one address. Where this process pushed NULL and others pushed an area, that
 * registration has a stack of its own under its serial number, by which the others' pops name it.
 */
struct stack {
    const void *address;
    int64_t serial;           /* 0 except for such a NULL */
    rdma_slot_t slot;         /* of the registration in force; 0 until there is one */
    struct stack *next;       /* in its bucket */
    struct registration *top; /* the latest that has not been popped */
    size_t members;           /* registrations, including those that this superstep has popped */
};

struct registration {
    struct stack *stack;
    struct registration *below;
    rdma_slot_t slot; /* 0 until it takes effect */
    int64_t serial;   /* counts pushes from 1, so it is the same on all processes */
    size_t size;
    bool popped;
};

struct changes {
    struct registration **items;
    size_t count;
    size_t capacity;
};

struct registry {
    struct stack **buckets; /* NULL before the first push */
    unsigned bits;          /* there are 2^bits buckets */
    size_t count;           /* of stacks */
    int64_t serial;
    bool transfers; /* this superstep has a put or a get */
    struct changes pushes;
    struct changes pops; /* an item is NULL until the other processes have said what NULL means */
};

extern __attribute__((visibility("hidden"))) struct registry rdmai_bsp_registry;

static inline struct stack **bucket_of(const void *address, int64_t serial)
{
    const uint64_t hash = ((uintptr_t)address + (uint64_t)serial) * UINT64_C(0x9e3779b97f4a7c15);
    return &rdmai_bsp_registry.buckets[hash >> (64 - rdmai_bsp_registry.bits)];
}

/* NULL if there is none. */
static inline struct stack *stack_of(const void *address, int64_t serial)
{
    struct stack *stack = rdmai_bsp_registry.buckets ? *bucket_of(address, serial) : NULL;
    while (stack && (stack->address != address || stack->serial != serial))
        stack = stack->next;
    return stack;
}

/* These are collective, and need all processes to have pushed and popped equally often. */
void rdmai_bsp_match_pushes(void);
void rdmai_bsp_match_pops(rdma_t *ctx);
void rdmai_bsp_apply_changes(rdma_t *ctx);

void rdmai_bsp_free_registry(void);

#endif
