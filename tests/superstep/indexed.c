/* Indexed transfers: how indices count, what the call captures, and what it refuses. */
#include "support/harness.h"

#include <stdio.h>

/* Pids 1, 4, 7 and so on have no whole element. Most regions end in part of one. */
static size_t elements_on(int pid)
{
    return pid % 3 == 1 ? 0 : 5 + 3 * (size_t)pid;
}

static size_t elements_before(int end)
{
    size_t count = 0;
    for (int pid = 0; pid < end; pid++)
        count += elements_on(pid);
    return count;
}

/* Each element of the global array is written by one process, and then read by all. */
static void write_and_read_all(size_t size)
{
    const size_t total = elements_before(nprocs), whole = elements_on(me) * size;
    const size_t own = whole + (me % 2 == 0 || me == 7 ? size - 1 : 0);
    char *region = must_allocate(whole + size), *values = must_allocate(total * size);
    int64_t *indices = must_allocate(total * sizeof *indices);
    rdma_indices_t list = {.indices = indices};
    OK(rdma_register_global(ctx, own ? region : NULL, own, &list.slot));
    for (size_t index = (size_t)me; index < total; index += (size_t)nprocs) {
        fill(values + list.count * size, size, size, index * size);
        indices[list.count++] = (int64_t)index;
    }
    OK(rdma_put_indexed(ctx, values, &list, size));
    OK(rdma_fence(ctx));
    EXPECT(is_filled(region, whole, size, elements_before(me) * size), "puts of %zu bytes", size);
    for (size_t at = whole; at < whole + size; at++)
        EXPECT(region[at] == 0, "part of an element of %zu bytes was written", size);

    for (list.count = 0; list.count < total; list.count++)
        indices[list.count] = (int64_t)(total - 1 - list.count);
    OK(rdma_get_indexed(ctx, &list, values, size));
    indices[0] = (int64_t)total;
    REFUSED(rdma_get_indexed(ctx, &list, values, size), RDMA_ERR_RANGE, "");
    list = (rdma_indices_t){list.slot, 1, &(int64_t){(int64_t)elements_on(right)}, .pids = &right};
    REFUSED(rdma_put_indexed(ctx, values, &list, size), RDMA_ERR_RANGE, "");
    OK(rdma_fence(ctx));
    for (size_t i = 0; i < total; i++)
        EXPECT(is_filled(values + i * size, size, size, (total - 1 - i) * size),
               "get %zu of %zu bytes", i, size);
    OK(rdma_deregister(ctx, list.slot));
    free(region);
    free(values);
    free(indices);
}

START_TEST(global_indices_count_the_whole_elements_of_unequal_regions)
{
    const size_t sizes[] = {1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 65, 1000, 70001};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        write_and_read_all(sizes[i]);
}
END_TEST

/* Where the pids begin depends on the size of the element. */
START_TEST(one_region_takes_lists_of_several_sizes_in_one_step)
{
    char region[23], got[11][11];
    rdma_indices_t list = {.count = 1};
    fill(region, sizeof region, (uint64_t)me, 0);
    OK(rdma_register_global(ctx, region, sizeof region - (size_t)me % 2, &list.slot));
    for (size_t size = 1; size <= COUNT_OF(got); size++) {
        int64_t first = 0;
        for (int pid = 0; pid < right; pid++)
            first += (int64_t)((sizeof region - (size_t)pid % 2) / size);
        list.indices = &(int64_t){first + 1};
        OK(rdma_get_indexed(ctx, &list, got[size - 1], size));
    }
    OK(rdma_fence(ctx));
    for (size_t size = 1; size <= COUNT_OF(got); size++)
        EXPECT(is_filled(got[size - 1], size, (uint64_t)right, size), "%zu bytes", size);
}
END_TEST

START_TEST(an_element_that_recurs_takes_its_entries_in_order)
{
    enum { COUNT = 50000, BINS = 7 };
    static int64_t indices[COUNT], values[COUNT], tickets[COUNT];
    int64_t bins[3][BINS] = {{0}};
    rdma_indices_t list = {.count = COUNT, .indices = indices};
    OK(rdma_register_global(ctx, bins, sizeof bins, &list.slot));
    for (int64_t row = 0; row < 3; row++) {
        for (int64_t i = 0; i < COUNT; i++) {
            indices[i] = row * BINS + i % BINS;
            values[i] = (int64_t)me * COUNT + i;
        }
        OK(row == 0 ? rdma_put_indexed(ctx, values, &list, sizeof *values)
           : row == 1
               ? rdma_accumulate_indexed(ctx, &(int64_t){3}, 1, &list, RDMA_TYPE_INT64, RDMA_OP_SUM)
               : rdma_fetch_op_indexed(ctx, &(int64_t){1}, 1, &list, tickets, RDMA_TYPE_INT64,
                                       RDMA_OP_SUM));
    }
    OK(rdma_fence(ctx));
    for (int64_t i = 0; i < COUNT; i++) {
        const int64_t bin = i % BINS, each = (COUNT - bin + BINS - 1) / BINS;
        EXPECT(tickets[i] == me * each + i / BINS, "ticket %d", (int)i);
        EXPECT(me > 0 || i + BINS < COUNT ||
                   (bins[0][bin] == (int64_t)(nprocs - 1) * COUNT + i &&
                    bins[1][bin] == 3 * each * nprocs && bins[2][bin] == each * nprocs),
               "bin %d", (int)bin);
    }
}
END_TEST

enum call { PUT, GET, ACCUMULATE, FETCH_OP, CALLS };
enum { LENGTH = 30000 };

static int64_t table[LENGTH], results[LENGTH], sources[LENGTH], entries[LENGTH];
static int owners[LENGTH];

static rdma_status_t call_with(enum call call, const int64_t *values, const rdma_indices_t *list)
{
    const size_t count = list ? list->count : 1;
    switch (call) {
    case PUT:
        return rdma_put_indexed(ctx, values, list, sizeof *values);
    case GET:
        return rdma_get_indexed(ctx, list, values ? results : NULL, sizeof *values);
    case ACCUMULATE:
        return rdma_accumulate_indexed(ctx, values, count, list, RDMA_TYPE_INT64, RDMA_OP_SUM);
    default:
        return rdma_fetch_op_indexed(ctx, values, count, list, results, RDMA_TYPE_INT64,
                                     RDMA_OP_SUM);
    }
}

/* Entry i names element i of some process. Each element is named by one process. */
static rdma_indices_t prepare_list(rdma_slot_t slot, size_t count, bool global)
{
    for (int i = 0; i < LENGTH; i++) {
        owners[i] = (me + i) % nprocs;
        entries[i] = (global ? (int64_t)owners[i] * LENGTH : 0) + i;
        sources[i] = 2 * (int64_t)i;
        table[i] = i;
        results[i] = -1;
    }
    return (rdma_indices_t){slot, count, entries, .pids = global ? NULL : owners};
}

/* The first `count` entries have been applied once, and no others. */
static void expect_applied(enum call call, size_t count)
{
    const int64_t factors[CALLS] = {2, 1, 3, 3};
    for (size_t i = 0; i < LENGTH; i++)
        EXPECT(table[i] == (int64_t)i * (i < count ? factors[call] : 1) &&
                   results[i] == (i < count && (call == GET || call == FETCH_OP) ? (int64_t)i : -1),
               "element %zu after call %d of %zu", i, call, count);
}

START_TEST(the_call_captures_indices_pids_and_values)
{
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, table, sizeof table, &slot));
    for (unsigned turn = 0; turn < 4 * CALLS; turn++) {
        const size_t count = turn & 2 ? LENGTH : 2;
        rdma_indices_t list = prepare_list(slot, count, turn & 1);
        OK(call_with(turn / 4, sources, &list));
        memset(sources, 0, sizeof sources);
        memset(entries, 0, sizeof entries);
        memset(owners, 0, sizeof owners);
        memset(&list, 0, sizeof list);
        OK(rdma_fence(ctx));
        expect_applied(turn / 4, count);
    }
}
END_TEST

static void refuse_bad_entries(enum call call, rdma_indices_t *list, size_t position)
{
    const int64_t end = list->pids ? LENGTH : (int64_t)LENGTH * nprocs;
    /* The last two are in range once they are multiplied by 8, or cut to 32 bits. */
    const int64_t indices[] = {-1, INT64_MIN, end, INT64_MAX, (int64_t)1 << 61, (int64_t)1 << 32};
    const int pids[] = {-1, nprocs, MPI_PROC_NULL, INT32_MAX};
    const int64_t index = entries[position];
    const int pid = owners[position];
    char words[40];
    snprintf(words, sizeof words, "[%zu]", position);
    for (size_t i = 0; i < COUNT_OF(indices); i++) {
        entries[position] = indices[i];
        REFUSED(call_with(call, sources, list), RDMA_ERR_RANGE, words);
    }
    entries[position] = index;
    for (size_t i = 0; list->pids && i < COUNT_OF(pids); i++) {
        owners[position] = pids[i];
        REFUSED(call_with(call, sources, list), RDMA_ERR_PID, words);
    }
    owners[position] = pid;
}

/* Calls of 10 entries before and after the refused ones must have their usual effect. */
START_TEST(one_bad_entry_refuses_the_call_and_is_named)
{
    rdma_slot_t slot;
    OK(rdma_register_global(ctx, table, sizeof table, &slot));
    for (unsigned turn = 0; turn < 2 * CALLS; turn++) {
        const enum call call = turn / 2;
        rdma_indices_t list = prepare_list(slot, 10, turn & 1);
        OK(call_with(call, sources, &list));
        list.count = 1;
        refuse_bad_entries(call, &list, 0);
        list.count = 2345;
        refuse_bad_entries(call, &list, 1234);
        list.count = LENGTH;
        refuse_bad_entries(call, &list, LENGTH - 1);
        OK(rdma_send(ctx, &me, right, sizeof me));
        OK(rdma_fence(ctx));
        expect_applied(call, 10);
    }
}
END_TEST

START_TEST(a_refused_call_leaves_no_pid_or_region_in_use)
{
    for (unsigned turn = 0; turn < 2 * CALLS; turn++) {
        rdma_slot_t slot, local;
        OK(rdma_register_global(ctx, table, sizeof table, &slot));
        OK(rdma_register_local(ctx, results, sizeof results, &local));
        const rdma_indices_t list = prepare_list(slot, LENGTH, turn & 1);
        entries[LENGTH - 1] = -1;
        REFUSED(call_with(turn / 2, sources, &list), RDMA_ERR_RANGE, "");
        OK(rdma_deregister(ctx, local));
        OK(rdma_deregister(ctx, slot));
        OK(rdma_fence_peers(ctx, NULL, 0));
        expect_applied(turn / 2, 0);
    }
}
END_TEST

static void refuse_bad_lists(enum call call, const rdma_indices_t *good, rdma_slot_t local)
{
    rdma_indices_t list = *good;
    REFUSED(call_with(call, sources, NULL), RDMA_ERR_ARGUMENT, "is NULL");
    REFUSED(call_with(call, NULL, &list), RDMA_ERR_ARGUMENT, "is NULL");
    for (size_t i = 0; i < COUNT_OF(list.reserved); i++) {
        list.reserved[i] = 1;
        REFUSED(call_with(call, sources, &list), RDMA_ERR_ARGUMENT, "reserved");
        list.reserved[i] = 0;
    }
    list.count++;
    REFUSED(call_with(call, sources, &list), RDMA_ERR_RANGE, "local region");
    list = *good;
    list.slot = local;
    REFUSED(call_with(call, sources, &list), RDMA_ERR_UNREGISTERED, "local slot");
    list.slot = 0;
    REFUSED(call_with(call, sources, &list), RDMA_ERR_UNREGISTERED, "not a slot");
    list = *good;
    list.indices = NULL;
    REFUSED(call_with(call, sources, &list), RDMA_ERR_ARGUMENT, "indices is NULL");
    list.count = 0;
    OK(call_with(call, NULL, &list));
}

START_TEST(bad_arguments_are_refused)
{
    rdma_slot_t slot, local;
    OK(rdma_register_global(ctx, table, sizeof table, &slot));
    OK(rdma_register_local(ctx, sources, 3 * sizeof *sources, &local));
    OK(rdma_register_local(ctx, results, 3 * sizeof *results, NULL));
    const rdma_indices_t list = prepare_list(slot, 3, false);
    for (enum call call = 0; call < CALLS; call++)
        refuse_bad_lists(call, &list, local);
    for (size_t nvalues = 0; nvalues <= 4; nvalues += 2) {
        REFUSED(rdma_accumulate_indexed(ctx, table, nvalues, &list, RDMA_TYPE_INT64, RDMA_OP_SUM),
                RDMA_ERR_ARGUMENT, "nvalues");
        REFUSED(
            rdma_fetch_op_indexed(ctx, table, nvalues, &list, NULL, RDMA_TYPE_INT64, RDMA_OP_SUM),
            RDMA_ERR_ARGUMENT, "nvalues");
    }
    REFUSED(rdma_accumulate_indexed(ctx, table, 1, &list, RDMA_TYPE_DOUBLE, RDMA_OP_XOR),
            RDMA_ERR_ARGUMENT, "is not defined for");
    REFUSED(rdma_fetch_op_indexed(ctx, table, 1, &list, NULL, (rdma_type_t)99, RDMA_OP_SUM),
            RDMA_ERR_ARGUMENT, "type is 99");
    ck_assert_int_ne(rdma_put_indexed(ctx, table, &list, SIZE_MAX / 3 + 1), RDMA_SUCCESS);
    ck_assert_int_ne(rdma_get_indexed(ctx, &list, table, SIZE_MAX), RDMA_SUCCESS);

    /* As for a single put, size 0 does nothing. */
    OK(rdma_put_indexed(ctx, sources, &list, 0));
    OK(rdma_get_indexed(ctx, &list, results, 0));
    OK(rdma_fence_peers(ctx, NULL, 0));
    expect_applied(PUT, 0);
}
END_TEST

GROUP("indexed", SETUP_CONTEXT, &global_indices_count_the_whole_elements_of_unequal_regions,
      &one_region_takes_lists_of_several_sizes_in_one_step,
      &an_element_that_recurs_takes_its_entries_in_order,
      &the_call_captures_indices_pids_and_values, &one_bad_entry_refuses_the_call_and_is_named,
      &a_refused_call_leaves_no_pid_or_region_in_use, &bad_arguments_are_refused);
