/* Sorts keys over all processes by regular sampling, in two supersteps: samples, then keys.
 *
 * A process cannot know how many keys it will be sent, so there is nothing to register: it finds
 * them in its inbox. A third superstep lets pid 0 check the result. */
#include <rdma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEYS_EACH = 100000 };

struct keys {
    uint64_t *items;
    size_t count;
};

struct summary {
    uint64_t count, least, most;
    uint64_t lost; /* the sum of the keys at the start, less their sum at the end */
};

/* The library has already printed the cause. */
static void require(rdma_status_t status)
{
    if (status != RDMA_SUCCESS)
        exit(EXIT_FAILURE);
}

static struct keys new_keys(size_t count)
{
    const struct keys keys = {calloc(count + 1, sizeof(uint64_t)), count};
    if (!keys.items) {
        perror("sample-sort");
        exit(EXIT_FAILURE);
    }
    return keys;
}

static int ascending(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Ends the superstep, and gives all the keys that it brought, sorted. */
static struct keys receive(rdma_t *ctx)
{
    const rdma_message_t *inbox;
    size_t messages, size = 0;
    require(rdma_fence(ctx));
    require(rdma_inbox(ctx, &inbox, &messages));
    for (size_t i = 0; i < messages; i++)
        size += inbox[i].size;

    const struct keys keys = new_keys(size / sizeof(uint64_t));
    for (size_t i = 0, done = 0; i < messages; done += inbox[i++].size)
        memcpy((char *)keys.items + done, inbox[i].data, inbox[i].size);
    qsort(keys.items, keys.count, sizeof(uint64_t), ascending);
    return keys;
}

/* Gives this process's part of the sorted whole. */
static struct keys sort(rdma_t *ctx, struct keys own)
{
    const int nprocs = rdma_nprocs(ctx);
    qsort(own.items, own.count, sizeof(uint64_t), ascending);

    /* Everyone gets the same nprocs x nprocs samples, and so chooses the same splitters. */
    const struct keys samples = new_keys((size_t)nprocs * nprocs);
    for (int i = 0; i < nprocs; i++)
        samples.items[i] = own.items[i * own.count / nprocs];
    require(rdma_allgather(ctx, samples.items, samples.items, nprocs * sizeof(uint64_t)));
    require(rdma_fence(ctx));
    qsort(samples.items, samples.count, sizeof(uint64_t), ascending);

    size_t end = 0;
    for (int pid = 0; pid < nprocs; pid++) {
        const size_t start = end, splitter = (size_t)(pid + 1) * nprocs;
        while (end < own.count && (pid == nprocs - 1 || own.items[end] < samples.items[splitter]))
            end++;
        require(rdma_send(ctx, &own.items[start], pid, (end - start) * sizeof(uint64_t)));
    }
    free(samples.items);
    return receive(ctx);
}

static uint64_t sum(struct keys keys)
{
    uint64_t total = 0;
    for (size_t i = 0; i < keys.count; i++)
        total += keys.items[i];
    return total;
}

/* For pid 0. The inbox lists the summaries by pid, so their ranges must ascend. */
static bool judge(const rdma_t *ctx)
{
    const rdma_message_t *inbox;
    size_t messages;
    require(rdma_inbox(ctx, &inbox, &messages));
    struct summary all = {0};
    size_t fullest = 0;
    bool right = true;
    for (size_t i = 0; i < messages; i++) {
        const struct summary *part = inbox[i].data;
        if (part->count > 0) {
            right = right && all.most <= part->least;
            all.most = part->most;
        }
        all.count += part->count;
        all.lost += part->lost;
        fullest = part->count > fullest ? part->count : fullest;
    }
    const int nprocs = rdma_nprocs(ctx);
    right = right && all.lost == 0 && all.count == (uint64_t)nprocs * KEYS_EACH;
    printf("sorted %zu keys on %d process%s, at most %zu on one: %s\n", (size_t)all.count, nprocs,
           nprocs == 1 ? "" : "es", fullest, right ? "correct" : "WRONG");
    fflush(stdout);
    return right;
}

int main(void)
{
    rdma_t *ctx;
    require(rdma_init(MPI_COMM_WORLD, &ctx));
    const int pid = rdma_pid(ctx);

    const struct keys before = new_keys(KEYS_EACH);
    uint64_t random = pid;
    for (size_t i = 0; i < before.count; i++) {
        random = random * UINT64_C(6364136223846793005) + 1;
        before.items[i] = (random >> 32) * (random >> 32); /* small keys are the most common */
    }
    const struct keys after = sort(ctx, before);

    const struct summary summary = {after.count, after.items[0],
                                    after.items[after.count ? after.count - 1 : 0],
                                    sum(before) - sum(after)};
    require(rdma_send(ctx, &summary, 0, sizeof summary));
    require(rdma_fence(ctx));
    const bool right = pid != 0 || judge(ctx);

    free(after.items);
    free(before.items);
    require(rdma_finalize(ctx));
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
