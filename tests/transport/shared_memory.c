/* Shared memory: who can reach it, what it shows, and what happens when there is no more. */
#include "mpi/identity.h"

#include "support/faults.h"
#include "support/life_cycle.h"
#include "support/pages.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

START_TEST(no_other_user_can_open_it)
{
    void *block = NULL;
    open_context();
    OK(rdma_alloc(ctx, MIB, RDMA_HOST, &block, NULL));
    meet();
    ck_assert_uint_gt(mapped_bytes(block), 0);
    close_context();
    ck_assert_uint_eq(mapped_bytes(NULL), 0);
}
END_TEST

/* Allocates blocks of `size` bytes, and `step` more each time, until the node has 96 MiB. */
static void expect_little_slack(size_t size, size_t step)
{
    static void *blocks[1000];
    const size_t idle = mapped_bytes(NULL);
    size_t count = 0;
    for (size_t total = 0; total < 96 * MIB; size += step, count++) {
        OK(rdma_alloc(ctx, size, RDMA_HOST, &blocks[count], NULL));
        total += (size_t)nprocs * size;
        meet();
        const size_t mapped = mapped_bytes(NULL) - idle;
        EXPECT(mapped >= total && (total < 64 * MIB || mapped <= total + total / 4),
               "%zu blocks of %zu bytes in all map %zu", count + 1, total, mapped);
    }
    while (count > 0)
        OK(rdma_free(ctx, blocks[--count]));
    EXPECT(size < 8 * MIB || mapped_bytes(NULL) <= idle, "large blocks stay mapped once freed");
}

START_TEST(blocks_map_the_node_s_total_and_a_quarter)
{
    if (skips_for_small_shm())
        return;
    const size_t sizes[][2] = {{32 * MIB, 0}, {8 * MIB, 0}, {MIB / 2, 0}, {KIB, 100 * KIB}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        open_context();
        expect_little_slack(sizes[i][0], sizes[i][1]);
        close_context();
    }
}
END_TEST

START_TEST(the_room_behind_a_block_takes_no_memory)
{
    char *block = NULL;
    open_context();
    OK(rdma_alloc(ctx, me == 0 ? MIB : 2 * MIB, RDMA_HOST, (void **)&block, NULL));
    ck_assert_uint_gt(resident_pages(block, MIB), 0);
    if (me == 0)
        ck_assert_uint_eq(resident_pages(block + MIB, MIB), 0);
    close_context();
}
END_TEST

START_TEST(pages_stay_where_a_card_would_miss_their_removal)
{
    open_context();
    for (int keeps = 0; keeps < 2; keeps++) {
        char *block = NULL;
        OK(rdma_alloc(ctx, MIB, RDMA_HOST, (void **)&block, NULL));
        const size_t before = resident_pages(block, MIB);
        pretended_mpi = keeps ? "MVAPICH2 Version      :\t2.3.7" : "another MPI";
        OK(rdma_free(ctx, block));
        pretended_mpi = NULL;
        ck_assert_uint_eq(resident_pages(block, MIB), keeps ? before : 0);
    }
    close_context();
}
END_TEST

/* A small message follows the burst, so its buffer cannot be freed. */
START_TEST(so_do_those_of_an_inbox)
{
    static char bytes[4 * MIB];
    for (int keeps = 0; keeps < 2; keeps++) {
        const rdma_message_t *inbox = NULL;
        size_t count = 0;
        rdma_halo_t *halo = NULL;
        pretended_mpi = keeps ? "MVAPICH2 in the guise of " OWN_MPI : NULL;
        open_context();
        pretended_mpi = NULL;
        OK(rdma_halo_create_faces(ctx, 0, NULL, 0, &halo));
        for (int step = 0; step < 2; step++) {
            OK(rdma_send(ctx, bytes, right, 8));
            OK(rdma_send(ctx, bytes, right, step == 0 ? sizeof bytes : 0));
            OK(rdma_fence(ctx));
        }
        for (int step = 0; step < 16; step++)
            OK(rdma_halo_exchange(halo, NULL));
        OK(rdma_inbox(ctx, &inbox, &count));
        ck_assert_int_eq(resident_pages((char *)inbox + MIB, MIB) > 0, keeps);
        close_context();
    }
}
END_TEST

/* A face plan's buffers come from the same arenas as blocks, and are the caller's to read. */
static void soil_faces(size_t size)
{
    const rdma_face_t faces[] = {{.pid = right, .send_size = size},
                                 {.pid = left, .receive_size = size}};
    rdma_halo_t *halo = NULL;
    OK(rdma_halo_create_faces(ctx, 2, faces, 0, &halo));
    for (int half = 0; half < 2; half++) {
        void *buffer = NULL;
        OK(rdma_halo_send_buffer(halo, 0, &buffer));
        EXPECT(is_zero(buffer, size), "a face of %zu bytes shows old bytes", size);
        memset(buffer, 0xee, size);
        OK(rdma_halo_exchange(halo, NULL));
    }
    OK(rdma_halo_destroy(halo));
}

START_TEST(no_allocation_shows_the_bytes_of_another)
{
    uint64_t random = number_from("TEST_SEED", 1);
    void *blocks[5] = {0};
    open_context();
    for (uint64_t turn = 0; turn < amount(40, 2000); turn++) {
        void **block = &blocks[draw(&random, COUNT_OF(blocks))];
        const size_t size = 1 + draw(&random, turn % 2 ? 300 : 300 * KIB);
        OK(rdma_free(ctx, *block));
        if (turn % 5 == 0)
            soil_faces(size);
        OK(rdma_alloc(ctx, size, RDMA_HOST, block, NULL));
        EXPECT(is_zero(*block, size), "a block of %zu bytes shows old bytes", size);
        memset(*block, 0xee, size);
    }
    close_context();
}
END_TEST

GROUP("shared-memory", SETUP_MPI, &no_other_user_can_open_it,
      &blocks_map_the_node_s_total_and_a_quarter, &the_room_behind_a_block_takes_no_memory,
      &pages_stay_where_a_card_would_miss_their_removal, &so_do_those_of_an_inbox,
      &no_allocation_shows_the_bytes_of_another);

static struct life life;

/* The file has no name, so it goes with its descriptor. */
static int fill_shm(void)
{
    static const char page[4 * KIB] = {1};
    EXPECT(getenv("RUN_SHM_SIZE"), "this test needs a /dev/shm of its own");
    meet();
    const int file = open("/dev/shm", O_TMPFILE | O_WRONLY, 0600);
    ck_assert_int_ge(file, 0);
    while (write(file, page, sizeof page) > 0)
        continue;
    meet();
    return file;
}

static void live_with_full_shm(const struct step *full_from)
{
    int file = -1;
    life_prepare(&life, MPI_COMM_WORLD);
    for (const struct step *step = life_steps; step->run; step++) {
        if (step == full_from)
            file = fill_shm();
        const rdma_status_t status = step->run(&life);
        ctx = life.ctx;
        OK(status);
        if (step == life_steps)
            ck_assert_str_eq(rdma_transport_name(ctx, right), file < 0 ? "shm" : "msg");
    }
    ck_assert(!life.wrong);
    close(file);
    meet();
}

START_TEST(it_may_be_full_at_the_start_or_fill_up_later)
{
    live_with_full_shm(&life_steps[1]);
    live_with_full_shm(&life_steps[5]); /* with an arena, whose pages are not all there yet */
    live_with_full_shm(&life_steps[0]);
}
END_TEST

GROUP("full-shm", SETUP_MPI, &it_may_be_full_at_the_start_or_fill_up_later);
