/* For ThreadSanitizer: threads that stand for processes each start workers, which use thread
 * queues beside the context. Exits with 0 if the data was right.
 *
 * With TEST_DEVICE, the workers' transfers have device memory on their local side too. */
#include "support/operations.h"
#include "support/thread_mpi.h"

#include <rdma_binding.h>
#include <rdma_device.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MEMBERS = 3, LANES = 3, STEPS = 6, MANY = 1500, COMMON_QUEUE = 500 };

/* Lane 0 is the member's own thread, which uses the context. */
struct lane {
    struct member *member;
    int index;
    pthread_t thread;
    struct trial trials[OPERATION_KINDS];
    size_t kinds;
    rdma_t *common;
    int64_t *device;
};

struct member {
    int rank, step;
    pthread_t thread;
    rdma_t *ctx;
    rdma_halo_t *line;
    int errors; /* the handler counts without a lock */
    int64_t words[LANES];
    struct lane lanes[LANES];
};

static struct team team;

static void must(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "queue_races: %s failed\n", what);
    exit(EXIT_FAILURE);
}

static void count_error(rdma_status_t status, const char *message, void *count)
{
    *(int *)count += status == RDMA_ERR_PID && *message;
}

static void use_context(struct member *member)
{
    const rdma_message_t *inbox;
    size_t count;
    int got[2];
    const void *const own[] = {&member->rank};
    must(!rdma_halo_swap(member->line, 1, sizeof *got, own, own, (void *[]){got},
                         (void *[]){got + 1}) &&
             got[1] == (member->rank + 1) % MEMBERS,
         "an exchange");
    must(!rdma_inbox(member->ctx, &inbox, &count), "reading the inbox");
}

static void act_as_binding(rdma_t *handle, const struct trial *trial)
{
    rdma_remote_t remote;
    void *scratch;
    must(!rdma_find_remote(handle, trial->region, trial->next, &remote) &&
             !rdma_find_slot(handle, trial->region, &(rdma_slot_t){0}, &(size_t){0}) &&
             !rdma_is_device(handle, trial->region) &&
             !rdma_needs_capture(handle, trial->region, 1) && !rdma_scratch(handle, 100, &scratch),
         "a call for bindings");
}

/* Each step has new queues beside old ones, and all lanes ask for one index at once. */
static void *work(void *data)
{
    struct lane *lane = data;
    struct member *member = lane->member;
    rdma_t *handle = member->ctx;
    must(!rdma_thread_queue(member->ctx, COMMON_QUEUE + member->step, &lane->common) &&
             (lane->index == 0 ||
              !rdma_thread_queue(member->ctx, member->step / 2 * LANES + lane->index, &handle)),
         "rdma_thread_queue");
    for (struct trial *trial = lane->trials; trial < lane->trials + lane->kinds; trial++) {
        trial_reset(trial);
        must(!trial_queue(trial, handle), trial->kind->name);
        must(rdma_send(handle, lane, -1, 1) == RDMA_ERR_PID &&
                 strstr(rdma_last_error(handle), "no pid -1"),
             "a refusal");
        act_as_binding(handle, trial);
        if (lane->device)
            must(!rdma_fetch_op(handle, lane->device, trial->next, &member->words[lane->index],
                                lane->device + 1, RDMA_TYPE_INT64, RDMA_OP_SUM),
                 "an atomic on device memory");
        if (lane->index == 0)
            use_context(member);
    }
    return NULL;
}

static void open_lane(struct member *member, int index)
{
    struct lane *lane = &member->lanes[index];
    *lane = (struct lane){member, index, .kinds = index == 0 ? OPERATION_KINDS : TRANSFER_KINDS};
    for (size_t kind = 0; kind < lane->kinds; kind++) {
        struct trial *trial = &lane->trials[kind];
        trial_open(trial, &operation_kinds[kind], member->ctx,
                   (kind + (size_t)index) % 2 ? MANY : 3);
        trial->tag += 64 * index;
        must(!rdma_register_global(member->ctx, trial->region, trial->count * sizeof(int64_t),
                                   &trial->slot),
             "registering");
    }
    if (getenv("TEST_DEVICE"))
        must(!rdma_device_alloc(2 * sizeof(int64_t), (void **)&lane->device) &&
                 !rdma_device_copy(lane->device, &(int64_t){1}, sizeof(int64_t)),
             "allocating on the device");
}

static void check_lane(const struct lane *lane, bool collectives)
{
    const struct member *member = lane->member;
    const size_t first = collectives ? TRANSFER_KINDS : 0;
    for (size_t kind = first; kind < (collectives ? lane->kinds : TRANSFER_KINDS); kind++)
        must(trial_is_done(&lane->trials[kind], member->ctx), operation_kinds[kind].name);
    must(lane->common == member->lanes[0].common, "getting one queue for one index");
    must(!lane->device || member->words[lane->index] == (member->step + 1) * (int64_t)lane->kinds,
         "counting from device memory");
}

/* In the second half of the steps, each source is in a local region. */
static void run_step(struct member *member)
{
    const enum fence_kind fence = (enum fence_kind)(member->step % FENCE_KINDS);
    for (int i = 0; member->step == STEPS / 2 && i < LANES * TRANSFER_KINDS; i++) {
        const struct trial *trial = &member->lanes[i % LANES].trials[i / LANES];
        must(!rdma_register_local(member->ctx, trial->source, trial->count * sizeof(int64_t), NULL),
             "registering");
    }
    member->errors = 0;
    for (struct lane *lane = member->lanes + 1; lane < member->lanes + LANES; lane++)
        must(pthread_create(&lane->thread, NULL, work, lane) == 0, "pthread_create");
    work(&member->lanes[0]);
    for (struct lane *lane = member->lanes + 1; lane < member->lanes + LANES; lane++)
        pthread_join(lane->thread, NULL);
    must(member->errors == OPERATION_KINDS + (LANES - 1) * TRANSFER_KINDS, "counting errors");
    must(!fence_of_kind(member->ctx, fence), "a fence");
    for (int i = 0; i < LANES; i++)
        check_lane(&member->lanes[i], false);
    must(fence != PEER_FENCE || !rdma_fence(member->ctx), "the fence of the collectives");
    check_lane(&member->lanes[0], true);
}

static void *live(void *data)
{
    struct member *member = data;
    const int rank = member->rank;
    team_join(&team, rank);
    must(!rdma_init_with_handler(MPI_COMM_WORLD, count_error, &member->errors, &member->ctx) &&
             !rdma_register_global(member->ctx, member->words, sizeof member->words, NULL) &&
             !rdma_halo_create_line(member->ctx, (rank + MEMBERS - 1) % MEMBERS,
                                    (rank + 1) % MEMBERS, sizeof rank, 0, &member->line),
         "starting");
    for (int i = 0; i < LANES; i++)
        open_lane(member, i);
    for (; member->step < STEPS; member->step++)
        run_step(member);
    must(!rdma_finalize(member->ctx), "rdma_finalize");
    for (struct lane *lane = member->lanes; lane < member->lanes + LANES; lane++) {
        for (size_t kind = 0; kind < lane->kinds; kind++)
            trial_close(&lane->trials[kind]);
        must(!lane->device || !rdma_device_free(lane->device), "rdma_device_free");
    }
    return NULL;
}

int main(void)
{
    static struct member members[MEMBERS];
    team_open(&team, MEMBERS);
    for (int rank = 0; rank < MEMBERS; rank++) {
        members[rank].rank = rank;
        must(pthread_create(&members[rank].thread, NULL, live, &members[rank]) == 0,
             "pthread_create");
    }
    for (int rank = 0; rank < MEMBERS; rank++)
        pthread_join(members[rank].thread, NULL);
    must(!getenv("TEST_DEVICE") || !rdma_device_finalize(), "rdma_device_finalize");
    return EXIT_SUCCESS;
}
