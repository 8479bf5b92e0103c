#include "bsplib/registry.h"

#include "bsplib/world.h"

#include <bsp.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_BITS = 6 };

struct registry rdmai_bsp_registry;
static struct registry *const registry = &rdmai_bsp_registry;

static size_t bucket_count(const struct registry *table)
{
    return table->buckets ? (size_t)1 << table->bits : 0;
}

static void file_stack(struct stack *stack)
{
    struct stack **bucket = bucket_of(stack->address, stack->serial);
    stack->next = *bucket;
    *bucket = stack;
}

static void double_buckets(void)
{
    const struct registry old = *registry;
    registry->bits = old.buckets ? old.bits + 1 : FEWEST_BITS;
    const size_t size = sizeof(struct stack *) << registry->bits;
    registry->buckets = memset(rdmai_bsp_resize("bsp_push_reg", NULL, 1, size), 0, size);
    for (size_t i = 0; i < bucket_count(&old); i++) {
        for (struct stack *stack = old.buckets[i], *next; stack; stack = next) {
            next = stack->next;
            file_stack(stack);
        }
    }
    free(old.buckets);
}

static void push(struct registration *item, const void *address, int64_t serial)
{
    struct stack *stack = stack_of(address, serial);
    if (!stack) {
        if (2 * registry->count++ >= bucket_count(registry))
            double_buckets();
        stack = rdmai_bsp_resize("bsp_push_reg", NULL, 1, sizeof *stack);
        *stack = (struct stack){.address = address, .serial = serial};
        file_stack(stack);
    }
    item->stack = stack;
    item->below = stack->top;
    stack->top = item;
    stack->members++;
}

/* NULL if there is nothing left to pop. */
static struct registration *pop(const void *address, int64_t serial)
{
    struct stack *stack = stack_of(address, serial);
    struct registration *item = stack ? stack->top : NULL;
    if (item) {
        stack->top = item->below;
        item->popped = true;
    }
    return item;
}

static void drop_member(struct stack *stack)
{
    if (--stack->members > 0)
        return;
    struct stack **link = bucket_of(stack->address, stack->serial);
    while (*link != stack)
        link = &(*link)->next;
    *link = stack->next;
    registry->count--;
    free(stack);
}

static void note(const char *call, struct changes *changes, struct registration *item)
{
    if (changes->count == changes->capacity) {
        changes->capacity = 2 * changes->capacity + 8;
        changes->items = rdmai_bsp_resize(call, changes->items, changes->capacity,
                                          sizeof(struct registration *));
    }
    changes->items[changes->count++] = item;
}

void bsp_push_reg(const void *ident, bsp_size_t size)
{
    spmd_context(__func__);
    const size_t bytes = require_size(__func__, "size", size);
    struct registration *item = rdmai_bsp_resize(__func__, NULL, 1, sizeof *item);
    *item = (struct registration){.size = bytes, .serial = ++registry->serial};
    push(item, ident, ident ? 0 : item->serial);
    note(__func__, &registry->pushes, item);
}

void bsp_pop_reg(const void *ident)
{
    spmd_context(__func__);
    struct registration *item = ident ? pop(ident, 0) : NULL;
    if (ident && !item)
        rdmai_bsp_fail(__func__, "%p is not registered, or has been popped already", ident);
    note(__func__, &registry->pops, item);
}

/* For each of the changes, the greatest `value` on any process. One more entry tells whether any
 * process has queued a transfer. The caller frees the array. */
static int64_t *greatest(const struct changes *changes,
                         int64_t (*value)(const struct registration *))
{
    int64_t *values = rdmai_bsp_resize("bsp_sync", NULL, changes->count + 1, sizeof *values);
    for (size_t i = 0; i < changes->count; i++)
        values[i] = value(changes->items[i]);
    values[changes->count] = registry->transfers;
    if (changes->count > 0)
        rdmai_bsp_maximum(values, changes->count + 1);
    return values;
}

enum offer { OFFERS_NOTHING, OFFERS_A_SIZE, OFFERS_AN_ADDRESS };

static int64_t offer_of(const struct registration *item)
{
    return item->stack->address ? OFFERS_AN_ADDRESS : item->size ? OFFERS_A_SIZE : OFFERS_NOTHING;
}

void rdmai_bsp_match_pushes(void)
{
    int64_t *offers = greatest(&registry->pushes, offer_of);
    for (size_t i = 0; i < registry->pushes.count; i++) {
        if (offers[i] == OFFERS_A_SIZE) {
            rdmai_bsp_defer_to_first();
            rdmai_bsp_fail("bsp_push_reg",
                           "push %zu of this superstep has a size, but is NULL on every process",
                           i + 1);
        }
        if (offers[i] == OFFERS_NOTHING) { /* a pop of NULL everywhere names the latest of these */
            drop_member(registry->pushes.items[i]->stack);
            push(registry->pushes.items[i], NULL, 0);
        }
    }
    free(offers);
}

static int64_t serial_of(const struct registration *item)
{
    return item ? item->serial : 0;
}

static void release_popped(rdma_t *ctx)
{
    for (size_t i = 0; i < registry->pops.count; i++) {
        struct registration *item = registry->pops.items[i];
        if (item->slot)
            require(ctx, "bsp_pop_reg", rdma_deregister(ctx, item->slot));
        item->slot = 0;
    }
}

/* A process that finds no error goes on to a collective call, and waits there while a process that
 * has found one ends the job. */
void rdmai_bsp_match_pops(rdma_t *ctx)
{
    int64_t *serials = greatest(&registry->pops, serial_of);
    for (size_t i = 0; i < registry->pops.count; i++) {
        struct registration **item = &registry->pops.items[i];
        if (!*item)
            *item = pop(NULL, serials[i]);
        if (!*item && serials[i] == 0) {
            rdmai_bsp_defer_to_first();
            rdmai_bsp_fail("bsp_pop_reg",
                           "pop %zu of this superstep is NULL on every process, but no "
                           "registration is",
                           i + 1);
        }
        if (!*item || (serials[i] != 0 && serials[i] != (*item)->serial))
            rdmai_bsp_fail("bsp_pop_reg",
                           "pop %zu of this superstep names different registrations here and on "
                           "another process; all must pop in the same order",
                           i + 1);
    }
    /* Programs free an area as soon as they have popped it, and RDMA_CHECK would object to that in
     * the fence. So the regions are deregistered first, unless a transfer may still name them. */
    if (!serials[registry->pops.count])
        release_popped(ctx);
    free(serials);
}

static void forget(struct registration *item)
{
    struct stack *stack = item->stack;
    stack->slot = stack->top ? stack->top->slot : 0;
    drop_member(stack);
    free(item);
}

void rdmai_bsp_apply_changes(rdma_t *ctx)
{
    for (size_t i = 0; i < registry->pushes.count; i++) {
        struct registration *item = registry->pushes.items[i];
        void *address = (void *)item->stack->address;
        const bool null_everywhere = !address && item->stack->serial == 0;
        if (item->popped || null_everywhere)
            continue;
        require(ctx, "bsp_push_reg",
                rdma_register_global(ctx, address, address ? item->size : 0, &item->slot));
        item->stack->slot = item->slot;
    }
    release_popped(ctx);
    for (size_t i = 0; i < registry->pops.count; i++)
        forget(registry->pops.items[i]);
    registry->pushes.count = registry->pops.count = 0;
}

static void free_stack(struct stack *stack)
{
    for (struct registration *item = stack->top, *below; item; item = below) {
        below = item->below;
        free(item);
    }
    free(stack);
}

void rdmai_bsp_free_registry(void)
{
    for (size_t i = 0; i < bucket_count(registry); i++) {
        for (struct stack *stack = registry->buckets[i], *next; stack; stack = next) {
            next = stack->next;
            free_stack(stack);
        }
    }
    for (size_t i = 0; i < registry->pops.count; i++)
        free(registry->pops.items[i]);
    free(registry->buckets);
    free(registry->pushes.items);
    free(registry->pops.items);
    *registry = (struct registry){0};
}
