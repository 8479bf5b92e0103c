/* Every loop of the layout engine gives the bytes of the plainest loop that does its job. */
#include "layout/copy.h"
#include "layout/partition.h"
#include "layout/reduce.h"

#include "support/model.h"

#define ARENA (4 * MIB)

/* Each size has loops of its own, or lies at the edge of a class of sizes that has. */
static const size_t sizes[] = {1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 24, 32, 40, 64, 128, 129};

static char *source, *actual, *expected;

static void open_arenas(void)
{
    source = must_allocate(ARENA);
    actual = must_allocate(ARENA);
    expected = must_allocate(ARENA);
    fill(source, ARENA, 1, 0);
}

static void close_arenas(void)
{
    free(source);
    free(actual);
    free(expected);
}

static void clear_targets(size_t size)
{
    ck_assert_uint_le(size, ARENA);
    memset(actual, 0, size);
    memset(expected, 0, size);
}

static ptrdiff_t offset_of_block(const struct layout *layout, size_t number)
{
    ptrdiff_t offset = 0;
    for (size_t d = 0; d < layout->levels; number /= layout->level[d++].count)
        offset += (ptrdiff_t)(number % layout->level[d].count) * layout->level[d].stride;
    return offset;
}

static struct reach reach_of(const struct layout *layout)
{
    struct reach reach;
    EXPECT(rdmai_layout_measure(layout, ARENA / 2, &reach), "a layout is too large");
    return reach;
}

static void copy_plainly(const struct layout *to_layout, const struct layout *from_layout, char *to,
                         const char *from)
{
    for (size_t i = 0; i < reach_of(to_layout).total / to_layout->block; i++)
        memcpy(to + offset_of_block(to_layout, i), from + offset_of_block(from_layout, i),
               to_layout->block);
}

/* Strides have either sign. They may be 0, overlap, continue the level before, or transpose. */
static void draw_strides(uint64_t *random, struct layout *layout)
{
    const int64_t block = (int64_t)layout->block;
    int64_t dense = block;
    for (size_t d = 0; d < layout->levels; d++) {
        const int64_t choices[] = {dense, dense, dense + 8, -dense, 0, block / 2, block};
        layout->level[d].stride = choices[draw(random, COUNT_OF(choices))];
        dense *= (int64_t)layout->level[d].count;
    }
    if (layout->levels >= 2 && draw(random, 4) == 0) {
        layout->level[0].stride =
            (int64_t)layout->level[1].count * (draw(random, 2) ? block : -block);
        layout->level[1].stride = block;
    }
}

/* One in four has enough blocks for the loops that prefetch. */
static struct layout draw_layout(uint64_t *random)
{
    const bool large = draw(random, 4) == 0;
    struct layout layout = {.block = sizes[draw(random, COUNT_OF(sizes))],
                            .levels =
                                large ? 2 + draw(random, 2) : draw(random, LAYOUT_LEVELS + 1)};
    for (size_t d = 0; d < layout.levels; d++)
        layout.level[d].count = large && d < 2 ? 23 + draw(random, 8) : 1 + draw(random, 3);
    draw_strides(random, &layout);
    return layout;
}

START_TEST(a_simplified_layout_gathers_and_scatters_its_blocks_in_order)
{
    uint64_t random = 1;
    open_arenas();
    for (int round = 0; round < 2000; round++) {
        const struct layout layout = draw_layout(&random);
        const struct reach reach = reach_of(&layout);
        struct layout simple = layout, packed;
        rdmai_layout_simplify(&simple);
        layout_packed(&layout, layout.block, &packed);

        clear_targets(reach.total + 1);
        rdmai_layout_gather(&simple, source + reach.below, actual);
        copy_plainly(&packed, &layout, expected, source + reach.below);
        EXPECT(memcmp(actual, expected, reach.total + 1) == 0, "gather %d differs", round);

        const size_t span = reach.below + reach.above + 1;
        clear_targets(span);
        rdmai_layout_scatter(&simple, actual + reach.below, source);
        copy_plainly(&layout, &packed, expected + reach.below, source);
        EXPECT(memcmp(actual, expected, span) == 0, "scatter %d differs", round);
    }
    close_arenas();
}
END_TEST

/* The levels lie in any order in memory, with gaps or none, and either way round. */
static void draw_disjoint_strides(uint64_t *random, struct layout *layout)
{
    int64_t next = (int64_t)layout->block;
    unsigned done = 0;
    for (size_t i = 0; i < layout->levels; i++) {
        size_t d = draw(random, layout->levels);
        while (done >> d & 1)
            d = (d + 1) % layout->levels;
        done |= 1U << d;
        next += draw(random, 4) == 0 ? (int64_t)layout->block : 0;
        layout->level[d].stride = draw(random, 4) == 0 ? -next : next;
        next *= (int64_t)layout->level[d].count;
    }
}

/* One in ten has rows that are long enough to be cut. */
static void draw_copy(uint64_t *random, struct layout *to, struct layout *from)
{
    *to = draw_layout(random);
    if (draw(random, 10) == 0)
        *to = (struct layout){32, 2, {{130 + draw(random, 20), 0}, {130 + draw(random, 20), 0}}};
    *from = *to;
    draw_disjoint_strides(random, to);
    draw_disjoint_strides(random, from);
}

START_TEST(an_ordered_copy_moves_the_same_bytes_in_any_parts)
{
    uint64_t random = 5;
    static char part[ARENA / 8];
    int cut = 0, found = 0;
    open_arenas();
    for (int round = 0; round < 600; round++) {
        struct layout to, from;
        draw_copy(&random, &to, &from);
        const struct reach reach = reach_of(&to);
        char *target = actual + reach.below;
        const char *first = source + reach_of(&from).below;
        clear_targets(reach.below + reach.above + 1);
        copy_plainly(&to, &from, expected + reach.below, first);

        const size_t levels = to.levels;
        const struct layout_shifts shifts = rdmai_layout_order(&to, &from);
        cut += to.levels > levels;
        target += shifts.to;
        first += shifts.from;
        for (size_t at = 0, size = 0; at < reach.total; at += size) {
            size =
                min_size(1 + draw(&random, min_size(reach.total, sizeof part)), reach.total - at);
            char *in_place = rdmai_layout_find_part(&to, target, at, size);
            found += in_place != NULL;
            if (!in_place && draw(&random, 2)) {
                rdmai_layout_copy_part(&to, target, &from, first, at, size);
                continue;
            }
            rdmai_layout_gather_part(&from, first, at, size, in_place ? in_place : part);
            if (!in_place)
                rdmai_layout_scatter_part(&to, target, at, size, part);
        }
        EXPECT(memcmp(actual, expected, reach.below + reach.above + 1) == 0, "copy %d differs",
               round);
    }
    EXPECT(cut > 0 && found > 0, "%d were cut, and %d parts had no gaps", cut, found);
    close_arenas();
}
END_TEST

/* The source is a[4][5][6], and the target b[6][5][4] with a cell of padding in each row. */
START_TEST(the_order_does_not_depend_on_how_the_levels_are_listed)
{
    static const struct level to_levels[] = {{6, 200}, {5, 40}, {4, 8}};
    static const struct level from_levels[] = {{6, 8}, {5, 48}, {4, 240}};
    static const struct layout best_to = {8, 3, {{4, 8}, {6, 200}, {5, 40}}};
    static const struct layout best_from = {8, 3, {{4, 240}, {6, 8}, {5, 48}}};
    for (size_t way = 0; way < 6; way++) {
        struct layout to = {.block = 8, .levels = 3}, from = to;
        for (size_t d = 0; d < 3; d++) {
            const size_t listed = (way + (way < 3 ? d : 3 - d)) % 3;
            to.level[d] = to_levels[listed];
            from.level[d] = from_levels[listed];
        }
        rdmai_layout_order(&to, &from);
        ck_assert_mem_eq(&to, &best_to, sizeof to);
        ck_assert_mem_eq(&from, &best_from, sizeof from);
    }
}
END_TEST

/* Copies one box, and a second just after it, with a loop for layouts that mean the same. */
static void check_boxes(const struct layout *to, const struct layout *from, copy_loop_t loop,
                        const struct layout *simple_to, const struct layout *simple_from,
                        int nboxes)
{
    const struct reach target = reach_of(to);
    const size_t span = round_up(target.below + target.above, 16);
    struct copy_ends ends;
    clear_targets(2 * span + 1);
    for (int i = 0; i < 2; i++) {
        const size_t box = (size_t)(i % nboxes);
        ends.to[i] = actual + target.below + box * span;
        ends.from[i] = source + reach_of(from).below + box;
        copy_plainly(to, from, expected + (ends.to[i] - actual), ends.from[i]);
    }
    copy_boxes(loop, simple_to, simple_from, ends);
    rdmai_copy_drain();
    EXPECT(memcmp(actual, expected, 2 * span + 1) == 0, "%d boxes of %zu-byte blocks differ",
           nboxes, (size_t)to->block);
}

START_TEST(one_box_or_two_go_from_any_layout_to_any_other)
{
    uint64_t random = 2;
    open_arenas();
    for (int round = 0; round < 2000; round++) {
        const int nboxes = 1 + round % 2;
        const struct layout to = draw_layout(&random);
        struct layout from = to;
        draw_strides(&random, &from);
        struct layout a = {.block = to.block}, b = a;
        for (size_t d = 0; d < to.levels; d++)
            EXPECT(rdmai_layout_append_both(&a, to.level[d], &b, from.level[d]),
                   "no level is left");
        check_boxes(&to, &from, rdmai_copy_loop(&a, &b, nboxes), &a, &b, nboxes);

        layout_packed(&from, from.block, &a);
        const copy_loop_t past_cache = rdmai_copy_loop_past_cache(&from, nboxes);
        if (past_cache)
            check_boxes(&a, &from, past_cache, &a, &from, nboxes);
    }
    close_arenas();
}
END_TEST

START_TEST(two_boxes_that_are_copied_backwards_get_the_same_bytes)
{
    uint64_t random = 6;
    open_arenas();
    for (int round = 0; round < 200; round++) {
        struct layout to, from;
        draw_copy(&random, &to, &from);
        const struct reach reach = reach_of(&to);
        const size_t span = reach.below + reach.above;
        struct copy_ends ends;
        clear_targets(2 * span + 1);
        for (size_t box = 0; box < 2; box++) {
            ends.to[box] = actual + reach.below + box * span;
            ends.from[box] = source + reach_of(&from).below + box;
            copy_plainly(&to, &from, expected + (ends.to[box] - actual), ends.from[box]);
        }
        rdmai_copy_backwards(rdmai_copy_loop(&to, &from, 2), to, from, ends);
        EXPECT(memcmp(actual, expected, 2 * span + 1) == 0, "copy %d differs", round);
    }
    close_arenas();
}
END_TEST

START_TEST(a_layout_takes_more_dimensions_than_it_has_levels_only_if_they_join)
{
    struct layout layout = {.block = 8};
    ck_assert(rdmai_layout_append(&layout, (struct level){4, 8}));
    ck_assert(layout.block == 32 && layout.levels == 0);
    int64_t stride = -64;
    for (int d = 0; d < LAYOUT_LEVELS; d++)
        ck_assert(rdmai_layout_append(&layout, (struct level){2, stride *= 3}));
    const struct layout full = layout;
    ck_assert(!rdmai_layout_append(&layout, (struct level){2, 3 * stride}));
    ck_assert(rdmai_layout_append(&layout, (struct level){1, 3 * stride}));
    ck_assert_mem_eq(&layout, &full, sizeof full);
    ck_assert(rdmai_layout_append(&layout, (struct level){5, 2 * stride}));
    ck_assert_uint_eq(layout.level[LAYOUT_LEVELS - 1].count, 10);
}
END_TEST

enum { CELLS = 40 };

/* Indices repeat, unless the list is contiguous. */
static void check_indexed(uint64_t *random, size_t size, rdma_type_t type, rdma_op_t op)
{
    for (int variant = 0; variant < 4; variant++) {
        const enum index_side written = variant % 2;
        struct cell_index items[CELLS / 2];
        const struct index_list list = {items, COUNT_OF(items), variant / 2};
        fill(actual, CELLS * size, 2, 0);
        fill(expected, CELLS * size, 2, 0);
        for (uint32_t i = 0; i < list.count; i++) {
            for (uint32_t side = 0; side < 2; side++)
                items[i].at[side] = list.contiguous ? i + 3 + side : (uint32_t)draw(random, CELLS);
            char *to = expected + items[i].at[written] * size;
            const char *from = source + items[i].at[!written] * size;
            if (op == RDMA_OP_COPY)
                memcpy(to, from, size);
            else
                combine(to, from, size, type, op);
        }
        if (op == RDMA_OP_COPY)
            rdmai_copy_indexed(&list, written, size, actual, source);
        else
            rdmai_accumulate_indexed(&list, written, size, actual, source, type, op);
        EXPECT(memcmp(actual, expected, CELLS * size) == 0, "%s of %zu bytes of %s differs",
               rdmai_op_names[op], size, rdmai_type_names[type]);
    }
}

START_TEST(indexed_cells_are_copied_and_reduced_in_order)
{
    static const size_t widths[] = {1, 3, 70};
    uint64_t random = 3;
    open_arenas();
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        check_indexed(&random, sizes[i], RDMA_TYPE_BYTE, RDMA_OP_COPY);
    for (rdma_type_t type = 0; type < TYPE_COUNT; type++) {
        for (rdma_op_t op = RDMA_OP_SUM; op < OP_COUNT; op++) {
            for (size_t i = 0; suits(op, type) && i < COUNT_OF(widths); i++)
                check_indexed(&random, widths[i] * size_of_type(type), type, op);
        }
    }
    close_arenas();
}
END_TEST

/* The pid's range starts above 2^31, where a signed comparison would go wrong. */
static void check_selection(uint64_t *random, const struct partitioner *vector, uint32_t elements,
                            bool has_pids)
{
    enum { ROOM = PARTITION_BLOCK + PARTITION_SPILL, PID = 1, NOBODY = 9, ELEM_SIZE = 12 };
    const uint32_t first = (1U << 31) + 5;
    int64_t indices[PARTITION_BLOCK];
    int pids[PARTITION_BLOCK];
    char owners[PARTITION_BLOCK];
    uint32_t offsets[ROOM], positions[ROOM];
    for (size_t i = 0; i < PARTITION_BLOCK; i++) {
        indices[i] = (int64_t)(first - 10 + draw(random, 40));
        pids[i] = draw(random, 4) ? PID : 0;
        owners[i] = NOBODY;
    }
    struct index_block block = {.pids = has_pids ? pids : NULL, .owners = owners};
    EXPECT(vector->load(&block, indices), "indices of 32 bits are refused");
    const size_t count = vector->select(
        &block, &(struct selection){PID, first, elements, ELEM_SIZE, (char *)offsets, positions});
    size_t found = 0;
    for (size_t i = 0; i < PARTITION_BLOCK; i++) {
        const uint64_t index = (uint64_t)indices[i] - first;
        const bool chosen = index < elements && (!has_pids || pids[i] == PID);
        EXPECT(owners[i] == (chosen ? PID : NOBODY), "entry %zu has another owner", i);
        EXPECT(!chosen || (offsets[found] == index * ELEM_SIZE && positions[found] == i),
               "entry %zu is not selected", i);
        found += chosen;
    }
    ck_assert_uint_eq(count, found);
    indices[draw(random, PARTITION_BLOCK)] = has_pids ? -1 : (int64_t)1 << 32;
    EXPECT(!vector->load(&block, indices), "an index of more than 32 bits is loaded");
}

/* A processor with AVX-512 would otherwise never run the loops for AVX2. */
START_TEST(each_instruction_set_selects_a_pids_entries_in_order)
{
    const struct partitioner *sets[] = {partitioner_for(PARTITION_PIDS_MAX), NULL};
#ifdef __x86_64__
    sets[1] = __builtin_cpu_supports("avx2") ? &rdmai_partition_avx2 : NULL;
#endif
    uint64_t random = 1;
    for (size_t set = 0; set < COUNT_OF(sets); set++) {
        for (uint32_t turn = 0; sets[set] && turn < 64; turn++)
            check_selection(&random, sets[set], turn / 2, turn % 2);
    }
}
END_TEST

GROUP("layout-loops", SETUP_NOTHING, &a_simplified_layout_gathers_and_scatters_its_blocks_in_order,
      &an_ordered_copy_moves_the_same_bytes_in_any_parts,
      &the_order_does_not_depend_on_how_the_levels_are_listed,
      &one_box_or_two_go_from_any_layout_to_any_other,
      &two_boxes_that_are_copied_backwards_get_the_same_bytes,
      &a_layout_takes_more_dimensions_than_it_has_levels_only_if_they_join,
      &indexed_cells_are_copied_and_reduced_in_order,
      &each_instruction_set_selects_a_pids_entries_in_order);

JOBS()
{
    plain("layout-loops", "alone", "", QUICK);
}
