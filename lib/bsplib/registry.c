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

static void prepend(struct registration **list, struct registration *item)
{
    item->next = *list;
    *list = item;
}

/* A new bucket draws on one old bucket only, so reversing twice keeps the latest first. */
static void double_buckets(void)
{
    const struct registry old = *registry;
    registry->bits = old.buckets ? old.bits + 1 : FEWEST_BITS;
    const size_t size = sizeof(struct registration *) << registry->bits;
    registry->buckets = memset(rdmai_bsp_resize("bsp_push_reg", NULL, 1, size), 0, size);
    for (size_t i = 0; i < bucket_count(&old); i++) {
        struct registration *reversed = NULL;
        for (struct registration *item = old.buckets[i], *next; item; item = next) {
            next = item->next;
            prepend(&reversed, item);
        }
        for (struct registration *item = reversed, *next; item; item = next) {
            next = item->next;
            prepend(bucket_of(registry, item->address), item);
        }
    }
    free(old.buckets);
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
    if (2 * registry->count >= bucket_count(registry))
        double_buckets();
    struct registration *item = rdmai_bsp_resize(__func__, NULL, 1, sizeof *item);
    *item = (struct registration){.address = ident, .size = bytes, .serial = ++registry->serial};
    prepend(bucket_of(registry, ident), item);
    registry->count++;
    note(__func__, &registry->pushes, item);
}

void bsp_pop_reg(const void *ident)
{
    spmd_context(__func__);
    struct registration *item = NULL;
    if (ident) {
        for (item = candidates(ident); item && (item->address != ident || item->popped);)
            item = item->next;
        if (!item)
            rdmai_bsp_fail(__func__, "%p is not registered, or has been popped already", ident);
        item->popped = true;
    }
    note(__func__, &registry->pops, item);
}

/* The greatest `value` that any process has for each of the changes, and then whether any has a
 * transfer. The caller frees it. */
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
    return item->address ? OFFERS_AN_ADDRESS : item->size ? OFFERS_A_SIZE : OFFERS_NOTHING;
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
        registry->pushes.items[i]->null_everywhere = offers[i] == OFFERS_NOTHING;
    }
    free(offers);
}

static int64_t serial_of(const struct registration *item)
{
    return item ? item->serial : 0;
}

/* With serial 0, every process has popped NULL. */
static struct registration *find_null(int64_t serial)
{
    for (struct registration *item = candidates(NULL); item; item = item->next) {
        if (!item->address && !item->popped &&
            (serial ? item->serial == serial : item->null_everywhere))
            return item;
    }
    return NULL;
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

/* A process that finds no fault goes on to a collective call, and stays there if another does. */
void rdmai_bsp_match_pops(rdma_t *ctx)
{
    int64_t *serials = greatest(&registry->pops, serial_of);
    for (size_t i = 0; i < registry->pops.count; i++) {
        struct registration **item = &registry->pops.items[i];
        if (!*item)
            *item = find_null(serials[i]);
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
        (*item)->popped = true;
    }
    /* Programs free an area as soon as they have popped it, and RDMA_CHECK looks in the fence. */
    if (!serials[registry->pops.count])
        release_popped(ctx);
    free(serials);
}

static void forget(struct registration *item)
{
    struct registration **link = bucket_of(registry, item->address);
    while (*link != item)
        link = &(*link)->next;
    *link = item->next;
    registry->count--;
    free(item);
}

void rdmai_bsp_apply_changes(rdma_t *ctx)
{
    for (size_t i = 0; i < registry->pushes.count; i++) {
        struct registration *item = registry->pushes.items[i];
        if (item->popped || item->null_everywhere)
            continue;
        require(ctx, "bsp_push_reg",
                rdma_register_global(ctx, (void *)item->address, item->address ? item->size : 0,
                                     &item->slot));
    }
    release_popped(ctx);
    for (size_t i = 0; i < registry->pops.count; i++)
        forget(registry->pops.items[i]);
    registry->pushes.count = registry->pops.count = 0;
}

void rdmai_bsp_free_registry(void)
{
    for (size_t i = 0; i < bucket_count(registry); i++) {
        for (struct registration *item = registry->buckets[i], *next; item; item = next) {
            next = item->next;
            free(item);
        }
    }
    free(registry->buckets);
    free(registry->pushes.items);
    free(registry->pops.items);
    *registry = (struct registry){0};
}
