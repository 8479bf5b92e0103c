/* How an index plan treats its ids while it is created: id 0, and many ids with few ghosts. */
#include "support/faults.h"

#include <rdma_halo.h>
#include <stdio.h>
#include <sys/mman.h>

/* The cells with id 0 fill a page that may be neither read nor written. */
START_TEST(cells_with_id_zero_can_be_left_out)
{
    const size_t page = page_size(), count = page / sizeof(int64_t);
    int64_t *cells =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int64_t *ids = must_allocate(2 * page);
    rdma_halo_t *halo;
    ck_assert(cells != MAP_FAILED && mprotect(cells, page, PROT_NONE) == 0);
    for (size_t i = 0; i < count; i++) {
        ids[i] = 0;
        ids[count + i] = i % 2 ? (int64_t)i : -(int64_t)i - 1;
        cells[count + i] = (int64_t)i;
    }
    OK(rdma_halo_create_shared_points(ctx, 2 * count, ids, RDMA_TYPE_INT64, 1, RDMA_HALO_SKIP_ZERO,
                                      &halo));
    OK(rdma_halo_exchange(halo, (void *[]){cells}));
    for (size_t i = 0; i < count; i++)
        EXPECT(cells[count + i] == (int64_t)i * nprocs, "cell %zu is wrong", count + i);
    munmap(cells, 2 * page);
    free(ids);
}
END_TEST

enum { MANY = 20000, FEW = MANY / 100 };
enum numbering { CONTIGUOUS, WITH_GAPS, INTERLEAVED, SCATTERED, NUMBERINGS };

static int64_t many_ids[MANY + FEW];

static int64_t owned_id(enum numbering numbering, int pid, size_t cell)
{
    const int64_t position = (int64_t)(nprocs - 1 - pid) * MANY + (int64_t)cell;
    if (numbering == INTERLEAVED)
        return (int64_t)cell * nprocs + pid;
    if (numbering == SCATTERED)
        return (int64_t)scramble((uint64_t)position);
    return numbering == CONTIGUOUS ? position - 5
                                   : 1000 * position + (int64_t)(scramble(cell) % 999);
}

/* The ghosts are of every hundredth cell on the left, in falling order. */
static void number_many(enum numbering numbering)
{
    for (size_t i = 0; i < MANY; i++)
        many_ids[i] = owned_id(numbering, me, i);
    for (size_t i = 0; i < FEW; i++)
        many_ids[MANY + i] = owned_id(numbering, left, MANY - 2 - 100 * i);
}

/* Creates a plan on those ids, and gives the bytes that the caller sent for it. */
static size_t create_on_many(bool shared, unsigned flags, rdma_halo_t **halo)
{
    const size_t before = spied.sent_bytes + spied.collective_bytes;
    OK(shared ? rdma_halo_create_shared_points(ctx, MANY + FEW, many_ids, RDMA_TYPE_INT64, 1, flags,
                                               halo)
              : rdma_halo_create_index(ctx, MANY, FEW, many_ids, RDMA_TYPE_INT64, 1, flags, halo));
    return spied.sent_bytes + spied.collective_bytes - before;
}

/* A claim for every id would take 16 bytes. */
START_TEST(creating_a_plan_sends_little_where_few_ids_are_ghosts)
{
    static int64_t cells[MANY + FEW];
    const size_t fixed = 2 * KIB * (size_t)nprocs;
    rdma_halo_t *halo;
    close_context();
    open_context_with("RDMA_TRANSPORT", "msg");
    for (int turn = 0; turn < 2 * NUMBERINGS; turn++) {
        const bool shared = turn >= NUMBERINGS, in_spans = turn <= WITH_GAPS;
        number_many((enum numbering)(turn % NUMBERINGS));
        const size_t sent = create_on_many(shared, 0, &halo);
        EXPECT(sent <= fixed + (in_spans ? 16UL * FEW : 6UL * MANY), "turn %d sent %zu", turn,
               sent);
        EXPECT(sent >= 16UL * FEW || nprocs == 1, "turn %d sent only %zu", turn, sent);
        for (size_t i = 0; i < MANY + FEW; i++)
            cells[i] = i < MANY ? many_ids[i] : 0;
        OK(rdma_halo_exchange(halo, (void *[]){cells}));
        EXPECT(memcmp(cells, many_ids, sizeof cells) == 0, "turn %d gave wrong cells", turn);
        const long live = spied.live_bytes;
        OK(rdma_halo_destroy(halo));
        EXPECT(live - spied.live_bytes < 200L * FEW, "turn %d kept %ld bytes", turn,
               live - spied.live_bytes);
    }
    for (int id = 0; id < 2; id++) { /* one id in all cells, which is skipped or else shared */
        for (size_t i = 0; i < MANY + FEW; i++)
            many_ids[i] = id;
        const size_t sent = create_on_many(true, RDMA_HALO_SKIP_ZERO, &halo);
        EXPECT(sent <= fixed, "id %d sent %zu", id, sent);
    }
}
END_TEST

static void refuse_many(const char *words)
{
    rdma_halo_t *halo;
    REFUSED(rdma_halo_create_index(ctx, MANY, FEW, many_ids, RDMA_TYPE_INT64, 1, 0, &halo),
            RDMA_ERR_MISMATCH, words);
}

/* No ghost names an id that has two owners. In the last case, two ascending spans touch. */
START_TEST(one_wrong_id_is_found_among_many)
{
    char words[200];
    for (enum numbering numbering = 0; numbering < NUMBERINGS; numbering++) {
        number_many(numbering);
        many_ids[501] = many_ids[me == 0 ? 500 : 501];
        snprintf(words, sizeof words, "id %lld has two owners, cells 500 and 501 of pid 0",
                 (long long)owned_id(numbering, 0, 500));
        refuse_many(words);

        const int64_t strays[] = {INT64_MIN, INT64_MAX, owned_id(WITH_GAPS, 0, MANY / 2) + 1};
        for (size_t i = 0; i < COUNT_OF(strays); i++) {
            number_many(numbering);
            many_ids[MANY] = me == 0 ? strays[i] : many_ids[MANY];
            snprintf(words, sizeof words, "id %lld has no owner, but pid 0", (long long)strays[i]);
            refuse_many(words);
        }
        if (nprocs == 1)
            continue;
        number_many(numbering);
        const int64_t twice = owned_id(numbering, 0, 0);
        many_ids[MANY - 1] = me == 1 ? twice : many_ids[MANY - 1];
        snprintf(words, sizeof words, "id %lld has two owners, pid 0 and pid 1", (long long)twice);
        refuse_many(words);
    }
}
END_TEST

GROUP("index-setup", SETUP_CONTEXT, &cells_with_id_zero_can_be_left_out,
      &creating_a_plan_sends_little_where_few_ids_are_ghosts, &one_wrong_id_is_found_among_many);
