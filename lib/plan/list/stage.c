/* Turns the caller's lists into a pattern, and matches them with the other processes'. */
#include "plan/faces.h"
#include "plan/list/list.h"
#include "transport/agree.h"

#include <inttypes.h>

static const char *const side_names[] = {[COPIES] = "receive", [TARGETS] = "send"};

static size_t count_of(const rdma_list_t *list, enum cell_role role)
{
    return list->pid == MPI_PROC_NULL ? 0 : role == TARGETS ? list->nsend : list->nreceive;
}

static const int64_t *items_of(const rdma_list_t *list, enum cell_role role)
{
    return role == TARGETS ? list->send : list->receive;
}

/* `*total` counts the cells of the lists so far. */
static rdma_status_t check_side(struct job *job, const rdma_list_t *list, int index,
                                enum cell_role role, size_t *total)
{
    const size_t count = count_of(list, role);
    if (count > PTRDIFF_MAX / sizeof(int64_t))
        return FAIL(job, RDMA_ERR_ARGUMENT, "pid %d's list %d has n%s %zu, whose size overflows",
                    job->pid, index, side_names[role], count);
    if (count > 0 && !items_of(list, role))
        return FAIL(job, RDMA_ERR_ARGUMENT, "pid %d's list %d has n%s %zu, but %s is NULL",
                    job->pid, index, side_names[role], count, side_names[role]);
    if (!fits(*total, count, INDEX_MAX))
        return FAIL(job, RDMA_ERR_LIMIT, "pid %d's lists %s more than the limit of %zu cells",
                    job->pid, side_names[role], (size_t)INDEX_MAX);
    *total += count;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_lists_check(struct job *job, int nlists, const rdma_list_t *lists)
{
    size_t totals[2] = {0};
    if (nlists < 0)
        return FAIL(job, RDMA_ERR_ARGUMENT, "nlists is %d", nlists);
    if (nlists > 0 && !lists)
        return FAIL(job, RDMA_ERR_ARGUMENT, "lists is NULL");
    for (int i = 0; i < nlists; i++) {
        if (lists[i].pid != MPI_PROC_NULL && check_pid(job, lists[i].pid))
            return FAIL(job, RDMA_ERR_PID, "list %d: %s", i, job->cause);
        if (!all_zero(lists[i].reserved, sizeof lists[i].reserved))
            return FAIL(job, RDMA_ERR_ARGUMENT, "list %d's reserved members are not zero", i);
        TRY(check_side(job, &lists[i], i, TARGETS, &totals[TARGETS]));
        TRY(check_side(job, &lists[i], i, COPIES, &totals[COPIES]));
    }
    return RDMA_SUCCESS;
}

/* Sides of one role that follow each other, with their positions. */
struct sides {
    const struct face_side *items;
    const struct positions *positions;
    size_t count;
};

static struct sides all_sides(const struct list_plan *plan, enum cell_role role)
{
    const struct list_scratch *scratch = &plan->scratch;
    return (struct sides){BUFFER_ITEMS(&scratch->sides[role], struct face_side),
                          BUFFER_ITEMS(&scratch->positions[role], struct positions),
                          BUFFER_COUNT(&scratch->sides[role], struct face_side)};
}

/* Takes the sides of `pid` off the front of `*rest`. */
static struct sides take_sides(struct sides *rest, int pid)
{
    struct sides taken = {rest->items, rest->positions, 0};
    for (; rest->count > 0 && rest->items->pid == pid; rest->count--, taken.count++) {
        rest->items++;
        rest->positions++;
    }
    return taken;
}

static size_t count_entries(struct sides sides)
{
    size_t count = 0;
    for (size_t i = 0; i < sides.count; i++)
        count += sides.items[i].size;
    return count;
}

/* ---- Before the round ---- */

static rdma_status_t survey_side(struct list_plan *plan, const rdma_list_t *lists,
                                 enum cell_role role, const struct face_side *side)
{
    rdma_halo_t *halo = &plan->index.halo;
    const struct positions positions =
        rdmai_positions_survey(items_of(&lists[side->face], role), side->size);
    if (positions.lowest < 0)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "pid %d's list %zu %ss position %" PRId64 ", which is negative",
                         halo->ctx->job.pid, side->face, side_names[role], positions.lowest);
    if ((uint64_t)positions.highest >= PTRDIFF_MAX / halo->cell_size)
        return HALO_FAIL(halo, RDMA_ERR_ARGUMENT,
                         "pid %d's list %zu %ss position %" PRId64
                         ", at which the array's size overflows",
                         halo->ctx->job.pid, side->face, side_names[role], positions.highest);
    plan->staged.ncells = max_size(plan->staged.ncells, (size_t)positions.highest + 1);
    *BUFFER_PUSH(&plan->scratch.positions[role], struct positions) = positions;
    return RDMA_SUCCESS;
}

static rdma_status_t list_sides(struct list_plan *plan, size_t nlists, const rdma_list_t *lists,
                                enum cell_role role)
{
    struct buffer *sides = &plan->scratch.sides[role];
    struct buffer *positions = &plan->scratch.positions[role];
    buffer_clear(sides);
    buffer_clear(positions);
    if (!reserve_with_slack(sides, nlists * sizeof(struct face_side)) ||
        !reserve_with_slack(positions, nlists * sizeof(struct positions)))
        return no_memory_for_lists(plan);
    for (size_t i = 0; i < nlists; i++) {
        const int tag = role == TARGETS ? lists[i].send_tag : lists[i].receive_tag;
        if (count_of(&lists[i], role) > 0)
            *BUFFER_PUSH(sides, struct face_side) =
                (struct face_side){lists[i].pid, tag, i, count_of(&lists[i], role)};
    }
    rdmai_sides_sort(BUFFER_ITEMS(sides, struct face_side), BUFFER_COUNT(sides, struct face_side));
    BUFFER_EACH (sides, const struct face_side, side)
        TRY(survey_side(plan, lists, role, side));
    return RDMA_SUCCESS;
}

/* Gives the side that has an entry, and makes `*entry` count from that side's start. */
static size_t side_with(struct sides sides, size_t *entry)
{
    size_t side = 0;
    while (*entry >= sides.items[side].size)
        *entry -= sides.items[side++].size;
    return side;
}

static rdma_status_t check_received_once(struct list_plan *plan)
{
    struct job *job = &plan->index.halo.ctx->job;
    const struct sides sides = all_sides(plan, COPIES);
    struct buffer *found = &plan->staged.tables.repeats[COPIES];
    if (!rdmai_positions_repeats(sides.positions, sides.count, 0, plan->scratch.search, found))
        return no_memory_for_lists(plan);
    if (found->used == 0)
        return RDMA_SUCCESS;
    size_t first = BUFFER_ITEMS(found, struct repeat)->first;
    size_t second = BUFFER_ITEMS(found, struct repeat)->entry;
    const size_t one = side_with(sides, &first);
    const size_t other = side_with(sides, &second);
    return FAIL(job, RDMA_ERR_ARGUMENT,
                "position %" PRId64 " is received twice, by pid %d's list %zu at entry %zu and by "
                "list %zu at entry %zu",
                sides.positions[one].items[first], job->pid, sides.items[one].face, first,
                sides.items[other].face, second);
}

/* A message of round 1 is the number of sides, the sides, and then their repeats. */
static rdma_status_t write_message(struct list_plan *plan, struct sides sides,
                                   struct eager_list *out)
{
    const int pid = sides.items->pid;
    struct buffer *messages = &plan->scratch.messages;
    struct buffer *repeats = &plan->staged.tables.repeats[TARGETS];
    const size_t before = repeats->used;
    if (pid != plan->index.halo.ctx->job.pid &&
        !rdmai_positions_repeats(sides.positions, sides.count, pid, plan->scratch.search, repeats))
        return no_memory_for_lists(plan);
    const size_t size = sides.count * sizeof *sides.items;
    const size_t length = sizeof sides.count + size + repeats->used - before;
    if (!reserve_with_slack(messages, length))
        return no_memory_for_lists(plan);
    buffer_append(messages, &sides.count, sizeof sides.count);
    buffer_append(messages, sides.items, size);
    if (repeats->used > before)
        buffer_append(messages, repeats->bytes + before, repeats->used - before);
    eager_add(out, pid, NULL, length);
    return RDMA_SUCCESS;
}

static rdma_status_t describe(struct list_plan *plan, size_t nlists, const rdma_list_t *lists,
                              struct eager_list *out)
{
    plan->staged.ncells = 0;
    buffer_clear(&plan->staged.tables.repeats[COPIES]);
    buffer_clear(&plan->staged.tables.repeats[TARGETS]);
    buffer_clear(&plan->scratch.messages);
    TRY(list_sides(plan, nlists, lists, TARGETS));
    TRY(list_sides(plan, nlists, lists, COPIES));
    TRY(check_received_once(plan));
    for (struct sides rest = all_sides(plan, TARGETS); rest.count > 0;)
        TRY(write_message(plan, take_sides(&rest, rest.items->pid), out));
    for (size_t i = 0, at = 0; i < out->count; at += out->items[i++].length)
        out->items[i].bytes = plan->scratch.messages.bytes + at;
    return RDMA_SUCCESS;
}

/* ---- After the round ---- */

static void explain(struct job *job, const struct face_side *sent, const struct face_side *awaited)
{
    rdmai_sides_explain(job, "list", "cells", sent, awaited);
}

/* The bytes of a message that come before its repeats. */
static size_t head_size(const struct eager_message *message)
{
    size_t nsides = 0;
    memcpy(&nsides, message->bytes, sizeof nsides);
    return sizeof nsides + nsides * sizeof(struct face_side);
}

static rdma_status_t match(struct list_plan *plan, const struct eager_list *in)
{
    const struct sides awaited = all_sides(plan, COPIES);
    struct side_matcher matcher = {&plan->index.halo.ctx->job, explain, awaited.items,
                                   awaited.count};
    for (const struct eager_message *each = in->items; each < in->items + in->count; each++)
        TRY(rdmai_sides_match(&matcher, each->pid, each->bytes + sizeof(size_t),
                              head_size(each) - sizeof(size_t)));
    return rdmai_sides_check_matched(&matcher);
}

/* `message` is NULL if the peer sends nothing. */
static bool note_repeats(struct list_plan *plan, const struct eager_message *message)
{
    struct buffer *repeats = &plan->staged.tables.repeats[COPIES];
    if (!message)
        return true;
    if (!reserve_with_slack(repeats, message->length - head_size(message)))
        return false;
    for (size_t at = head_size(message); at < message->length; at += sizeof(struct repeat)) {
        struct repeat *repeat = BUFFER_PUSH(repeats, struct repeat);
        memcpy(repeat, message->bytes + at, sizeof *repeat);
        repeat->pid = message->pid;
    }
    return true;
}

static void add_entries(struct list_plan *plan, struct index_peer *peer, enum cell_role role,
                        const int64_t *positions, size_t count)
{
    rdmai_pattern_add_cells(&plan->staged.pattern, &peer->moves[role],
                            role == TARGETS ? MOVE_FOLDS : 0, positions, count,
                            (uint32_t)peer->cells[role]);
    peer->cells[role] += count;
}

static void add_sides(struct list_plan *plan, struct index_peer *peer, const struct sides *sides)
{
    for (enum cell_role role = COPIES; role <= TARGETS; role++) {
        for (size_t i = 0; i < sides[role].count; i++)
            add_entries(plan, peer, role, sides[role].positions[i].items,
                        sides[role].positions[i].count);
    }
}

/* The message from a process to itself leaves out the cells that are their own sources. */
static bool add_own_sides(struct list_plan *plan, struct index_peer *peer,
                          const struct sides *sides)
{
    struct buffer *entries = plan->scratch.entries;
    const size_t size = count_entries(sides[TARGETS]) * sizeof(int64_t);
    if (!reserve_with_slack(&entries[COPIES], size) || !reserve_with_slack(&entries[TARGETS], size))
        return false;
    int64_t *sent = BUFFER_ITEMS(&entries[TARGETS], int64_t);
    int64_t *received = BUFFER_ITEMS(&entries[COPIES], int64_t);
    size_t count = 0;
    for (size_t side = 0; side < sides[TARGETS].count; side++) {
        const struct positions from = sides[TARGETS].positions[side];
        const struct positions to = sides[COPIES].positions[side];
        for (size_t i = 0; i < from.count; i++) {
            sent[count] = from.items[i];
            received[count] = to.items[i];
            count += from.items[i] != to.items[i];
        }
    }
    if (count == 0)
        return true;
    add_entries(plan, peer, COPIES, received, count);
    add_entries(plan, peer, TARGETS, sent, count);
    const struct positions all = rdmai_positions_survey(sent, count);
    return rdmai_positions_repeats(&all, 1, peer->pid, plan->scratch.search,
                                   &plan->staged.tables.repeats[COPIES]);
}

static int lowest_pid(const struct sides *rest)
{
    const int sender = rest[COPIES].count > 0 ? rest[COPIES].items->pid : NPROCS_MAX;
    const int receiver = rest[TARGETS].count > 0 ? rest[TARGETS].items->pid : NPROCS_MAX;
    return sender < receiver ? sender : receiver;
}

static rdma_status_t make_pattern(struct list_plan *plan, const struct eager_list *in)
{
    struct index_pattern *pattern = &plan->staged.pattern;
    struct sides rest[] = {
        [COPIES] = all_sides(plan, COPIES), [TARGETS] = all_sides(plan, TARGETS)};
    const size_t count = count_entries(rest[COPIES]) + count_entries(rest[TARGETS]);
    size_t next = 0;
    rdmai_pattern_clear(pattern);
    bool enough = reserve_with_slack(&pattern->indices, count * sizeof(struct cell_index));
    while (enough && rest[COPIES].count + rest[TARGETS].count > 0) {
        const int pid = lowest_pid(rest);
        const bool is_self = pid == plan->index.halo.ctx->job.pid;
        const struct sides sides[] = {
            [COPIES] = take_sides(&rest[COPIES], pid), [TARGETS] = take_sides(&rest[TARGETS], pid)};
        struct index_peer *peer = rdmai_pattern_add_peer(pattern, pid, is_self);
        if (peer && !is_self)
            add_sides(plan, peer, sides);
        enough = peer && (is_self ? add_own_sides(plan, peer, sides)
                                  : note_repeats(plan, eager_seek(in, &next, pid)));
    }
    return enough && !pattern->failed ? RDMA_SUCCESS : no_memory_for_lists(plan);
}

rdma_status_t rdmai_lists_stage(struct list_plan *plan, int nlists, const rdma_list_t *lists,
                                const struct consensus *consensus, rdma_status_t *own)
{
    struct network *net = &plan->index.halo.ctx->net;
    struct round *round = round_start(net, PHASE_FIRST);
    round->consensus = *consensus;
    TRY(rdmai_run_round(net, round,
                        *own ? *own : describe(plan, (size_t)nlists, lists, &round->out)));
    *own = match(plan, &round->in);
    *own = *own ? *own : make_pattern(plan, &round->in);
    return RDMA_SUCCESS;
}
