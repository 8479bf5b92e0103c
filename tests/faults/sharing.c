/* Shared memory: who can reach it, what it shows, and what happens when there is no more. */
#include "life.h"
#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Gives the path of the mapping around `address`, which must be a shared one. */
static void find_mapping(const void *address, char path[256])
{
    FILE *maps = fopen("/proc/self/maps", "r");
    ck_assert_ptr_nonnull(maps);
    path[0] = '\0';
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest = line;
        const uintptr_t start = strtoull(rest, &rest, 16);
        const uintptr_t end = strtoull(rest + 1, &rest, 16);
        if ((uintptr_t)address < start || (uintptr_t)address >= end)
            continue;
        EXPECT(rest[4] == 's' && strchr(rest, '/'), "the memory is not shared: %s", line);
        rest = strchr(rest, '/');
        snprintf(path, 256, "%.*s", (int)strcspn(rest, "\n"), rest);
    }
    fclose(maps);
}

START_TEST(no_other_user_can_open_it)
{
    const mode_t mask = umask(0);
    void *block = NULL;
    char path[256];
    struct stat file;
    open_context();
    OK(rdma_alloc(ctx, MIB, RDMA_HOST, &block, NULL));
    umask(mask);
    meet();
    find_mapping(block, path);
    ck_assert_str_ne(path, "");
    if (!strstr(path, " (deleted)")) {
        ck_assert_int_eq(stat(path, &file), 0);
        EXPECT(file.st_uid == geteuid() && (file.st_mode & 077) == 0, "%s has mode %o", path,
               (unsigned)file.st_mode);
    }
    close_context();
}
END_TEST

static bool is_zero(const char *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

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

const struct group sharing_group = {
    "sharing", SETUP_MPI, {&no_other_user_can_open_it, &no_allocation_shows_the_bytes_of_another}};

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

const struct group full_shm_group = {
    "full-shm", SETUP_MPI, {&it_may_be_full_at_the_start_or_fill_up_later}};
