/* Sets aside the cells whose id occurs only once in the whole job, before anything is sorted.
 *
 * An id hashes to a home, and to one of many slots there. Each cell sends its slot, and the home
 * answers with one bit: whether any other cell has named that slot. Equal ids have equal slots, so
 * every cell that matters is kept. A few others are kept too, which the directory then finds to be
 * alone. */
#include "plan/index/directory.h"

#include "job/wait.h"

/* The slots for each cell of the job. About one lone cell in this many is kept. */
#define SLOTS_PER_CELL 32

#define RECENT_IDS 512
#define WORD_BITS 64

typedef uint32_t sieve_slot_t;

struct sieve_home {
    size_t next; /* among the slots that go there, or the bits that come back */
    const char *answer;
};

struct sieve {
    const struct id_list *list;
    uint64_t nslots; /* at each home */
    struct sieve_home *homes;
    uint64_t *unsent; /* a bit for each cell that is skipped, or kept without asking */
};

/* Which of 64 slots have been named at all, and which more than once. */
struct slot_marks {
    uint64_t once, twice;
};

static bool is_skipped(const struct id_list *list, int64_t id)
{
    return id == 0 && list->skips_zero;
}

static bool is_unsent(const struct sieve *sieve, size_t cell)
{
    return sieve->unsent[cell / WORD_BITS] >> cell % WORD_BITS & 1;
}

/* Counts the cells for each home. An id that many cells have would swamp its home, and two of them
 * tell it enough. So a small cache of ids holds back most of the others. */
static void count_cells(struct sieve *sieve)
{
    const struct id_list *list = sieve->list;
    const int nprocs = list->ctx->job.nprocs;
    struct {
        int64_t id;
        size_t times;
    } recent[RECENT_IDS] = {0};
    for (size_t cell = 0; cell < list->count; cell++) {
        const int64_t id = list->ids[cell];
        const uint64_t hash = mix_bits((uint64_t)id);
        const size_t at = hash % RECENT_IDS;
        recent[at].times = recent[at].id == id ? recent[at].times + 1 : 1;
        recent[at].id = id;
        if (UNLIKELY(recent[at].times > 2 || is_skipped(list, id)))
            sieve->unsent[cell / WORD_BITS] |= (uint64_t)1 << cell % WORD_BITS;
        else
            sieve->homes[home_of(hash, nprocs)].next++;
    }
}

static rdma_status_t write_slots(struct sieve *sieve, struct sparse_list *sparse)
{
    const struct id_list *list = sieve->list;
    const int nprocs = list->ctx->job.nprocs;
    struct sieve_home *homes = sieve->homes;
    size_t total = 0;
    count_cells(sieve);
    for (int pid = 0; pid < nprocs; pid++) {
        const size_t count = homes[pid].next;
        homes[pid].next = total;
        total += count;
    }
    sieve_slot_t *slots = malloc(max_size(total, 1) * sizeof *slots);
    if (!slots || !buffer_reserve(&sparse->bytes, total * sizeof *slots)) {
        free(slots);
        return no_memory_for_ids(list->ctx);
    }
    for (size_t cell = 0; cell < list->count; cell++) {
        const uint64_t hash = mix_bits((uint64_t)list->ids[cell]);
        if (!is_unsent(sieve, cell))
            slots[homes[home_of(hash, nprocs)].next++] =
                (sieve_slot_t)((uint32_t)hash * sieve->nslots >> 32);
    }
    size_t first = 0;
    for (int pid = 0; pid < nprocs; first = homes[pid++].next)
        rdmai_sparse_add(sparse, pid, slots + first, (homes[pid].next - first) * sizeof *slots);
    free(slots);
    return RDMA_SUCCESS;
}

static size_t count_slots(const struct eager_message *eager)
{
    return eager->length / sizeof(sieve_slot_t);
}

static sieve_slot_t slot_at(const struct eager_message *eager, size_t i)
{
    sieve_slot_t slot;
    memcpy(&slot, eager->bytes + i * sizeof slot, sizeof slot);
    return slot;
}

static void mark_slots(struct slot_marks *marks, struct eager_message eager)
{
    for (size_t i = 0; i < count_slots(&eager); i++) {
        const sieve_slot_t slot = slot_at(&eager, i);
        struct slot_marks *word = &marks[slot / WORD_BITS];
        const uint64_t bit = (uint64_t)1 << slot % WORD_BITS;
        word->twice |= word->once & bit;
        word->once |= bit;
    }
}

static void answer_slots(const struct slot_marks *marks, struct eager_message eager,
                         struct sparse_list *sparse)
{
    const size_t count = count_slots(&eager);
    for (size_t first = 0; first < count; first += WORD_BITS) {
        uint64_t bits = 0;
        for (size_t i = 0; i < min_size(count - first, WORD_BITS); i++) {
            const sieve_slot_t slot = slot_at(&eager, first + i);
            bits |= (marks[slot / WORD_BITS].twice >> slot % WORD_BITS & 1) << i;
        }
        rdmai_sparse_add(sparse, eager.pid, &bits, sizeof bits);
    }
}

static rdma_status_t answer_all(const struct sieve *sieve, const struct eager_list *in,
                                struct sparse_list *sparse)
{
    struct slot_marks *marks = calloc(sieve->nslots / WORD_BITS + 1, sizeof *marks);
    if (!marks)
        return no_memory_for_ids(sieve->list->ctx);
    for (size_t i = 0; i < in->count; i++)
        mark_slots(marks, in->items[i]);
    for (size_t i = 0; i < in->count; i++)
        answer_slots(marks, in->items[i], sparse);
    free(marks);
    return RDMA_SUCCESS;
}

static bool next_answer(struct sieve_home *home)
{
    const size_t i = home->next++;
    uint64_t bits;
    memcpy(&bits, home->answer + i / WORD_BITS * sizeof bits, sizeof bits);
    return bits >> i % WORD_BITS & 1;
}

/* A ghost is kept even if it is alone, so that the directory reports it. */
static rdma_status_t keep_cells(struct sieve *sieve, const struct eager_list *in,
                                struct buffer *cells)
{
    const struct id_list *list = sieve->list;
    const int nprocs = list->ctx->job.nprocs;
    const size_t first_ghost = list->kind == PLAN_SHARED ? list->count : list->nowned;
    for (size_t i = 0; i < in->count; i++)
        sieve->homes[in->items[i].pid] = (struct sieve_home){0, in->items[i].bytes};
    for (size_t cell = 0; cell < list->count; cell++) {
        const int64_t id = list->ids[cell];
        const bool repeats =
            is_unsent(sieve, cell)
                ? !is_skipped(list, id)
                : next_answer(&sieve->homes[home_of(mix_bits((uint64_t)id), nprocs)]);
        if (!repeats && cell < first_ghost)
            continue;
        if (!buffer_reserve(cells, sizeof(struct id_cell)))
            return no_memory_for_ids(list->ctx);
        push_cell(cells, list, cell);
    }
    return RDMA_SUCCESS;
}

static rdma_status_t sift(struct sieve *sieve, rdma_status_t *own, struct buffer *cells)
{
    const struct id_list *list = sieve->list;
    struct sparse_list sparse = {0};
    const struct eager_list *in = NULL;
    if (!sieve->homes || !sieve->unsent) /* this fails the exchange on all processes */
        return rdmai_sparse_exchange(list->ctx, list->kind, no_memory_for_ids(list->ctx), NULL,
                                     NULL, NULL);
    *own = write_slots(sieve, &sparse);
    TRY(rdmai_sparse_exchange(list->ctx, list->kind, *own, &sparse, NULL, &in));
    *own = answer_all(sieve, in, &sparse);
    TRY(rdmai_sparse_exchange(list->ctx, list->kind, *own, &sparse, NULL, &in));
    *own = keep_cells(sieve, in, cells);
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_sieve_cells(const struct id_list *list, rdma_status_t *own,
                                struct buffer *cells)
{
    struct job *job = &list->ctx->job;
    int64_t total = (int64_t)list->count;
    for (size_t cell = 0; list->skips_zero && cell < list->count; cell++)
        total -= list->ids[cell] == 0;
    TRY(rdmai_allreduce(job, job->comm, &total, 1, MPI_SUM));
    const uint64_t nslots = (uint64_t)(total / job->nprocs + 1) * SLOTS_PER_CELL;
    struct sieve sieve = {list, nslots < UINT32_MAX ? nslots : UINT32_MAX,
                          calloc((size_t)job->nprocs, sizeof *sieve.homes),
                          calloc(list->count / WORD_BITS + 1, sizeof *sieve.unsent)};
    const rdma_status_t agreed = sift(&sieve, own, cells);
    free(sieve.homes);
    free(sieve.unsent);
    return agreed;
}
