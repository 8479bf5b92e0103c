#include "transport/payload.h"

#include <stdlib.h>

/* The head of a branch. The folded bytes follow it, and then the gathered ones. */
struct branch {
    uint32_t first;  /* a pid, and a multiple of 2^level */
    uint16_t level;  /* it covers 2^level pids, or all the rest */
    uint16_t before; /* how many bytes back the previous branch starts; 0 for the first */
};

_Static_assert(PARTIAL_CAPACITY <= UINT16_MAX, "`before` can span any branch");
_Static_assert(sizeof(struct branch) + PAYLOAD_ALIGNMENT <= BRANCH_OVERHEAD, "payload_fits holds");

/* Writes branches by ascending pid, and joins each with its sibling as soon as it can. */
struct branch_list {
    const struct payload *payload;
    size_t folded, gathered;
    uint32_t nprocs;
    char *start;
    struct branch *last; /* NULL while there is none */
};

/* With each node's pids consecutive, a group of nodes or a part of one is a single range of pids,
 * which has at most two branches on each level. Each gap can add one more range. */
static size_t count_branches(size_t nprocs, size_t gaps)
{
    size_t levels = 1;
    while ((size_t)1 << levels < nprocs)
        levels++;
    return min_size((gaps + 1) * 2 * levels, (nprocs + 1) / 2);
}

rdma_status_t rdmai_payloads_open(struct network *net, size_t capacity, size_t gaps)
{
    struct payloads *all = &net->payloads;
    const size_t nprocs = (size_t)net->job->nprocs;
    all->capacity = capacity;
    all->branches_max = count_branches(nprocs, gaps);
    all->contribution_max = capacity / max_size(all->branches_max, 2);
    all->whole = malloc(capacity);
    /* Sparse rounds bring no contributions, except that a process that is alone has its own. */
    all->contributions = calloc(net->sparse ? 1 : nprocs, sizeof *all->contributions);
    if (!all->whole || !all->contributions)
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for the results of collectives");
    return RDMA_SUCCESS;
}

void rdmai_payloads_close(struct network *net)
{
    free(net->payloads.whole);
    free((void *)net->payloads.contributions);
}

void rdmai_payload_start(struct network *net, struct round *round)
{
    struct payloads *all = &net->payloads;
    const struct payload *payload = &round->payload;
    const bool rides = payload_fits(net, payload->fold_size, payload->size);
    all->folded = rides ? round_up(payload->fold_size, PAYLOAD_ALIGNMENT) : 0;
    all->gathered = rides ? payload->size : 0;
    all->key = payload->signature + mix_bits((uint64_t)payload->fold_size << 32 ^ payload->size);
    all->combined = NULL;
    round->consensus.flags |= CONSENSUS_PAYLOAD;
}

static struct branch_list build_at(const struct network *net, const struct round *round,
                                   char *start)
{
    return (struct branch_list){.payload = &round->payload,
                                .folded = net->payloads.folded,
                                .gathered = net->payloads.gathered,
                                .nprocs = (uint32_t)net->job->nprocs,
                                .start = start};
}

static size_t pids_in(const struct branch_list *list, struct branch branch)
{
    return min_size((size_t)1 << branch.level, list->nprocs - branch.first);
}

static size_t size_of(const struct branch_list *list, struct branch branch)
{
    return sizeof branch + list->folded +
           round_up(pids_in(list, branch) * list->gathered, PAYLOAD_ALIGNMENT);
}

static size_t length_built(const struct branch_list *list)
{
    const struct branch *last = list->last;
    return last ? (size_t)((const char *)last - list->start) + size_of(list, *last) : 0;
}

/* A branch that ends with the last pid has no sibling to its right, and moves up unchanged. */
static struct branch lifted(const struct branch_list *list, struct branch branch)
{
    while (branch.first > 0 && !(branch.first >> branch.level & 1) &&
           branch.first + (1U << branch.level) >= list->nprocs)
        branch.level++;
    return branch;
}

static bool are_siblings(struct branch left, struct branch right)
{
    return left.level == right.level && (left.first ^ right.first) == 1U << left.level;
}

/* Joins its right sibling to `left`, which becomes the last branch. */
static ALWAYS_INLINE void join(struct branch_list *list, struct branch *left, struct branch right,
                               const char *folded, const char *gathered)
{
    char *bytes = (char *)(left + 1);
    if (list->folded > 0)
        list->payload->fold(list->payload->plan, bytes, folded);
    if (list->gathered > 0)
        memmove(bytes + list->folded + pids_in(list, *left) * list->gathered, gathered,
                pids_in(list, right) * list->gathered);
    *left = lifted(list, (struct branch){left->first, left->level + 1, left->before});
    list->last = left;
}

static ALWAYS_INLINE void append(struct branch_list *list, struct branch branch, const char *folded,
                                 const char *gathered)
{
    char *at = list->start + length_built(list);
    branch.before = list->last ? (uint16_t)(at - (char *)list->last) : 0;
    list->last = (struct branch *)(void *)at;
    *list->last = branch;
    if (list->folded > 0)
        copy_bytes(at + sizeof branch, folded, list->payload->fold_size);
    if (list->gathered > 0)
        copy_bytes(at + sizeof branch + list->folded, gathered,
                   pids_in(list, branch) * list->gathered);
}

static ALWAYS_INLINE void add(struct branch_list *list, struct branch branch, const char *folded,
                              const char *gathered)
{
    if (!list->last || !are_siblings(*list->last, branch)) {
        append(list, branch, folded, gathered);
        return;
    }
    join(list, list->last, branch, folded, gathered);
    for (struct branch *last = list->last; last->before > 0; last = list->last) {
        struct branch *left = (struct branch *)(void *)((char *)last - last->before);
        if (!are_siblings(*left, *last))
            return;
        join(list, left, *last, (char *)(last + 1), (char *)(last + 1) + list->folded);
    }
}

/* Adds the branch at `*cursor`, and moves that past it. */
static void add_branch(struct branch_list *list, const char **cursor)
{
    const struct branch *branch = (const struct branch *)(const void *)*cursor;
    const char *bytes = (const char *)(branch + 1);
    *cursor += size_of(list, *branch);
    add(list, *branch, bytes, bytes + list->folded);
}

static void add_pid(struct branch_list *list, int pid, const char *folded, const char *gathered)
{
    add(list, lifted(list, (struct branch){.first = (uint32_t)pid}), folded, gathered);
}

static bool has_branches(const struct network *net, const struct consensus *consensus)
{
    return consensus->flags & CONSENSUS_PAYLOAD && is_accepted(consensus) &&
           contribution_size(net) > 0;
}

void rdmai_partial_start(const struct network *net, const struct round *round,
                         struct partial *partial)
{
    *partial = (struct partial){.consensus = round->consensus,
                                .key = round->payload.signature ? net->payloads.key : 0};
    if (!has_branches(net, &partial->consensus))
        return;
    struct branch_list list = build_at(net, round, (char *)(partial + 1));
    add_pid(&list, net->job->pid, round->payload.operand,
            list.gathered > 0 ? payload_of(round, net->job->pid) : NULL);
    partial->length = length_built(&list);
}

static uint32_t first_pid_at(const char *cursor)
{
    return ((const struct branch *)(const void *)cursor)->first;
}

static size_t merge_branches(struct branch_list list, const struct partial *const *parts, int count)
{
    const char *cursors[PARTIALS_MAX];
    for (int i = 0; i < count; i++)
        cursors[i] = (const char *)(parts[i] + 1);
    for (;;) {
        const char **lowest = NULL;
        for (int i = 0; i < count; i++) {
            if (cursors[i] < (const char *)(parts[i] + 1) + parts[i]->length &&
                (!lowest || first_pid_at(cursors[i]) < first_pid_at(*lowest)))
                lowest = &cursors[i];
        }
        if (!lowest)
            return length_built(&list);
        add_branch(&list, lowest);
    }
}

void rdmai_partials_merge(const struct network *net, const struct round *round,
                          struct partial *merged, const struct partial *const *parts, int count)
{
    struct partial head = {.consensus = parts[0]->consensus, .key = parts[0]->key};
    for (int i = 1; i < count; i++) {
        consensus_merge(&head.consensus, &parts[i]->consensus);
        if (parts[i]->key != head.key)
            head.consensus.flags |= CONSENSUS_PAYLOADS_DIFFER;
    }
    if (has_branches(net, &head.consensus))
        head.length = merge_branches(build_at(net, round, (char *)(merged + 1)), parts, count);
    *merged = head;
}

/* Each pid's bytes are in the partial result that the round has adopted, or else in a contribution.
 * The caller's are always in the former. */
static NEVER_INLINE void finish_branches(const struct network *net, struct round *round)
{
    const struct payloads *all = &net->payloads;
    struct branch_list list = build_at(net, round, all->whole);
    const char *cursor = (const char *)(all->combined + 1);
    const char *end = cursor + all->combined->length;
    for (uint32_t pid = 0; pid < list.nprocs;
         pid = list.last->first + (uint32_t)pids_in(&list, *list.last)) {
        if (cursor != end && first_pid_at(cursor) == pid)
            add_branch(&list, &cursor);
        else
            add_pid(&list, (int)pid, all->contributions[pid],
                    all->contributions[pid] + all->folded);
    }
    round->payload.result = all->whole + sizeof(struct branch);
    if (all->gathered > 0)
        memcpy(round->payload.table, round->payload.result + all->folded,
               list.nprocs * all->gathered);
}

/* With a contribution from every pid, the branches need no heads. Their stack has one for each bit
 * of the number of pairs so far, and a carry folds two. */
static void fold_contributions(const struct payloads *all, struct payload *payload, int nprocs)
{
    char *top = all->whole;
    for (int pid = 0;; pid += 2, top += all->folded) {
        copy_bytes(top, all->contributions[pid], payload->fold_size);
        if (pid + 1 < nprocs)
            payload->fold(payload->plan, top, all->contributions[pid + 1]);
        const bool last = pid + 2 >= nprocs;
        for (int pairs = pid / 2; last ? top > all->whole : pairs & 1; pairs /= 2) {
            top -= all->folded;
            payload->fold(payload->plan, top, top + all->folded);
        }
        if (last)
            break;
    }
    payload->result = all->whole;
}

void rdmai_payload_finish(struct network *net, struct round *round)
{
    const struct payloads *all = &net->payloads;
    const struct job *job = net->job;
    if (!has_branches(net, &round->consensus))
        return;
    if (all->combined) {
        finish_branches(net, round);
        return;
    }
    all->contributions[job->pid] = round->payload.operand;
    if (all->folded > 0)
        fold_contributions(all, &round->payload, job->nprocs);
    for (int pid = 0; all->gathered > 0 && pid < job->nprocs; pid++) {
        if (pid != job->pid)
            copy_bytes(payload_of(round, pid), all->contributions[pid] + all->folded,
                       all->gathered);
    }
}
