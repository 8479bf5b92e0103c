/* Any bytes as a peer's batch: scheduling and applying them stays inside the regions, each of which
 * is an allocation of its own for AddressSanitizer to guard. */
#include "context/context.h"
#include "superstep/schedule.h"

#include "support/fuzz.h"
#include "support/thread_mpi.h"

enum { SCHEDULED = 1, ON_A_SOUND_BATCH = 2, CUT = 4, CUT_SHIFT = 3 };

static const size_t sizes[] = {5000, 100, 1, 0};

/* A batch with a record of each kind, so that damage reaches all of them at once. */
static void queue_all_kinds(rdma_t *ctx, char *const *regions)
{
    static char local[5000];
    const rdma_dim_t dims[] = {{3, 8, 10}, {2, 24, -40}};
    require(!rdma_put(ctx, local, 0, regions[1], 9) && !rdma_get(ctx, 0, regions[1], local, 100) &&
            !rdma_send(ctx, local, 0, 5) &&
            !rdma_put_strided(ctx, local, 0, regions[1] + 50, 4, 2, dims) &&
            !rdma_accumulate(ctx, local, 0, regions[1] + 84, 2, RDMA_TYPE_DOUBLE, RDMA_OP_SUM) &&
            !rdma_get(ctx, 0, regions[2], local, 1) &&
            !rdma_get_strided(ctx, 0, regions[0], local + 100, 4, 2, dims) &&
            !rdma_put(ctx, local, 0, regions[0], 5000) &&
            !rdma_get(ctx, 0, regions[0], local, 3000) && !rdma_send(ctx, local, 0, 3000) &&
            !rdma_accumulate(ctx, local, 0, regions[0], 625, RDMA_TYPE_INT64, RDMA_OP_MAX));
}

static struct eager_message make_batch(rdma_t *ctx, char *const *regions, const uint8_t *data,
                                       size_t size)
{
    const unsigned mode = *data++;
    struct eager_message batch = {.length = --size};
    const struct buffer *sound = &ctx->queue.to[0].batch;
    if (mode & ON_A_SOUND_BATCH) {
        queue_all_kinds(ctx, regions);
        batch.length = sound->used - (mode & CUT ? (mode >> CUT_SHIFT) * WORD % sound->used : 0);
    }
    batch.bytes = calloc(1, batch.length);
    if (mode & ON_A_SOUND_BATCH)
        memcpy(batch.bytes, sound->bytes, batch.length);
    for (size_t i = 0; i < min_size(size, batch.length); i++)
        batch.bytes[i] = (char)(batch.bytes[i] ^ data[i]);
    rdmai_queue_clear(&ctx->queue, true);
    return batch;
}

/* Touches what a transport would. */
static void touch_rndvs(const rdma_t *ctx)
{
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    for (size_t i = 0; i < rndvs.nsends; i++)
        memset(rndvs.sends[i].bytes, 1, rndvs.sends[i].size);
    for (size_t i = 0; i < rndvs.nreceives; i++)
        memset(rndvs.receives[i].bytes, 2, rndvs.receives[i].size);
}

static rdma_status_t receive(rdma_t *ctx, struct eager_message batch, bool scheduled)
{
    struct round *batches = round_start(&ctx->net, PHASE_FIRST);
    struct round *answers = scheduled ? round_start(&ctx->net, PHASE_ANSWER) : NULL;
    batches->in.items[batches->in.count++] = batch;
    if (scheduled) {
        TRY(rdmai_schedule(ctx, batches, answers));
        touch_rndvs(ctx);
    }
    rdma_status_t dropped = RDMA_SUCCESS;
    TRY(rdmai_apply(ctx, batches, answers, &dropped));

    const rdma_message_t *messages = NULL;
    size_t count = 0;
    TRY(rdma_inbox(ctx, &messages, &count));
    for (size_t i = 0; i < count; i++)
        memset((void *)messages[i].data, 3, messages[i].size);
    return RDMA_SUCCESS;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct team team;
    char *regions[COUNT_OF(sizes)];
    rdma_t *ctx = NULL;
    rdma_slot_t released = 0;
    if (size == 0)
        return 0;
    if (team.size == 0) {
        team_open(&team, 1);
        team_join(&team, 0);
    }
    require(!rdma_init(MPI_COMM_WORLD, &ctx) && !rdma_stats_start(ctx));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        regions[i] = sizes[i] ? calloc(1, sizes[i]) : NULL;
        require(!rdma_register_global(ctx, regions[i], sizes[i], NULL));
    }
    require(!rdma_register_global(ctx, regions[0], 8, &released) &&
            !rdma_deregister(ctx, released));

    /* The second time, messages use the allowance that the first has left. */
    const struct eager_message batch = make_batch(ctx, regions, data, size);
    rdma_status_t status = receive(ctx, batch, *data & SCHEDULED);
    if (!status)
        status = receive(ctx, batch, false);
    require(!status || status == RDMA_ERR_NO_MEMORY || strstr(ctx->job.cause, "damaged"));

    require(!rdma_finalize(ctx));
    free(batch.bytes);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        free(regions[i]);
    return 0;
}
