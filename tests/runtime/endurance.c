/* Long runs leave the process as they found it. */
#include "support/faults.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

/* What MPI's own pools may still grow by after the warm-up. */
#define RESIDENT_SLACK ((long)(2 * MIB))

struct usage {
    long resident, live_bytes, descriptors, mappings, handles;
};

static long count_lines(const char *path)
{
    long lines = 0;
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    for (int byte; (byte = getc(file)) != EOF;)
        lines += byte == '\n';
    fclose(file);
    return lines;
}

static struct usage measure(void)
{
    struct usage usage = {.resident = resident_bytes(),
                          .live_bytes = spied.live_bytes,
                          .mappings = count_lines("/proc/self/maps")};
    DIR *descriptors = opendir("/proc/self/fd");
    ck_assert_ptr_nonnull(descriptors);
    while (readdir(descriptors))
        usage.descriptors++;
    closedir(descriptors);
    usage.handles = calls_of("MPI_Comm_dup_with_info") + calls_of("MPI_Comm_split_type") -
                    calls_of("MPI_Comm_free") + calls_of("MPI_Win_create") -
                    calls_of("MPI_Win_free") + calls_of("MPI_Type_commit") -
                    calls_of("MPI_Type_free") + calls_of("MPI_Op_create") -
                    calls_of("MPI_Op_free") + calls_of("MPI_Comm_create_keyval") -
                    calls_of("MPI_Comm_free_keyval");
    return usage;
}

static void expect_flat(const char *what, uint64_t count, void (*repeat)(uint64_t turn))
{
    struct usage warm = {0};
    for (uint64_t turn = 0; turn < count; turn++) {
        if (turn == count / 5)
            warm = measure();
        repeat(turn);
    }
    const struct usage last = measure();
    printf("pid %d: %llu %s: resident memory grew by %ld bytes\n", me, (unsigned long long)count,
           what, last.resident - warm.resident);
    ck_assert_int_le(last.live_bytes, warm.live_bytes);
    ck_assert_int_le(last.resident, warm.resident + RESIDENT_SLACK);
    ck_assert_int_le(last.mappings, warm.mappings + 4);
    ck_assert_int_eq(last.descriptors, warm.descriptors);
    ck_assert_int_eq(last.handles, warm.handles);
}

static uint64_t cells[LARGE / sizeof(uint64_t)];

static void shift(uint64_t turn)
{
    cells[0] = turn + (uint64_t)me;
    OK(rdma_put(ctx, cells, right, cells, turn % 500 == 0 ? sizeof cells : sizeof *cells));
    OK(turn % 3 ? rdma_fence(ctx) : rdma_fence_peers(ctx, (int[]){left, right}, 2));
    EXPECT(cells[0] == turn + (uint64_t)left, "superstep %llu gave wrong data",
           (unsigned long long)turn);
}

START_TEST(many_supersteps)
{
    open_context();
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    expect_flat("supersteps", amount(20000, 1000000), shift);
    close_context();
}
END_TEST

static void cycle(uint64_t turn)
{
    void *block = NULL;
    open_context();
    OK(rdma_register_global(ctx, cells, sizeof cells, NULL));
    OK(rdma_alloc(ctx, 100, RDMA_HOST, &block, NULL));
    shift(turn * 500);
    close_context();
}

START_TEST(many_contexts)
{
    expect_flat("contexts", amount(40, 5000), cycle);
}
END_TEST

GROUP("endurance", SETUP_MPI, &many_supersteps, &many_contexts);
