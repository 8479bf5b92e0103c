/* The pool allocator, against a map of which bytes are taken. */
#include "util/pool.h"

#include "support/harness.h"

enum { CHUNKS = 3, CHUNK_SIZE = 256, BLOCKS = 40 };

static char memory[CHUNKS * CHUNK_SIZE]; /* 1 where a block lies */

static void add_chunk(struct pool *pool, size_t expected)
{
    size_t number = 0;
    ck_assert(rdmai_pool_reserve(pool, &number));
    ck_assert_uint_eq(number, expected);
    rdmai_pool_add(pool, number, (struct stretch){memory + number * CHUNK_SIZE, CHUNK_SIZE});
}

/* The chunks touch, but no block may span two. */
static char *first_fit(size_t size)
{
    for (size_t at = 0; at + size <= sizeof memory; at++) {
        if (at % CHUNK_SIZE + size <= CHUNK_SIZE && !memchr(memory + at, 1, size))
            return memory + at;
    }
    return NULL;
}

START_TEST(blocks_come_first_fit_and_merge_again)
{
    struct pool pool = {0};
    struct stretch blocks[BLOCKS] = {0};
    uint64_t seed = 1;
    for (size_t i = 0; i < CHUNKS; i++)
        add_chunk(&pool, i);
    for (int step = 0; step < 5000; step++) {
        struct stretch *block = &blocks[draw(&seed, BLOCKS)];
        const bool gives = block->base != NULL;
        if (gives) {
            rdmai_pool_give(&pool, *block);
        } else {
            block->size = 1 + draw(&seed, 100);
            EXPECT(rdmai_pool_has(&pool, block->size) == !!first_fit(block->size), "step %d", step);
            block->base = rdmai_pool_take(&pool, block->size);
            EXPECT(block->base == first_fit(block->size), "the block of step %d", step);
        }
        if (block->base)
            memset(block->base, !gives, block->size);
        block->base = gives ? NULL : block->base;
    }
    rdmai_pool_close(&pool);
}
END_TEST

START_TEST(the_number_of_a_removed_chunk_is_used_again)
{
    struct pool pool = {0};
    size_t offset = 0;
    const struct stretch inside = {memory + CHUNK_SIZE + 5, 10};
    for (size_t i = 0; i < CHUNKS; i++)
        add_chunk(&pool, i);
    rdmai_pool_remove(&pool, 1);
    ck_assert_int_eq(rdmai_pool_find(&pool, inside, &offset), -1);
    add_chunk(&pool, 1);
    ck_assert_int_eq(rdmai_pool_find(&pool, inside, &offset), 1);
    ck_assert_uint_eq(offset, 5);
    rdmai_pool_close(&pool);
}
END_TEST

GROUP("pool", SETUP_NOTHING, &blocks_come_first_fit_and_merge_again,
      &the_number_of_a_removed_chunk_is_used_again);

JOBS()
{
    plain("pool", "alone", "", QUICK);
}
