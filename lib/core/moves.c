#include "core/moves.h"

#include <limits.h>

#define TICKET_SIZE sizeof(struct device_ticket)

/* Takes the moves with one pid, in a walk over ascending pids. */
static void take_flow(struct flow *flow, const struct buffer *list, size_t *next, int pid)
{
    struct move *moves = BUFFER_ITEMS(list, struct move);
    const size_t first = *next;
    while (*next < BUFFER_COUNT(list, struct move) && moves[*next].pid == pid)
        ++*next;
    flow->count = *next - first;
    flow->moves = flow->count > 0 ? &moves[first] : NULL;
    flow_rewind(flow);
}

static size_t places_size(const struct pair_moves *pair)
{
    return (pair->sends.count + pair->receives.count) * sizeof(struct place);
}

static size_t tickets_size(const struct network *net, const struct move *moves, size_t first,
                           size_t end)
{
    size_t size = 0;
    for (size_t i = first; net->staging.stream && i < end; i++)
        size += has_ticket(net, moves[i].pid, moves[i].device, moves[i].origin) ? TICKET_SIZE : 0;
    return size;
}

size_t rdmai_places_size(const struct network *net, const struct buffer *list, size_t first)
{
    const size_t end = BUFFER_COUNT(list, struct move);
    return (end - first) * sizeof(struct place) +
           tickets_size(net, BUFFER_ITEMS(list, struct move), first, end);
}

size_t rdmai_tail_max(const struct pair_moves *pair)
{
    return places_size(pair) + (pair->sends.count + pair->receives.count) * TICKET_SIZE;
}

/* Where the next of each goes in a parcel. */
struct tail {
    char *ticket;
    char *place;
};

static uint32_t pinning_flags(struct network *net, const struct move *move, bool sending)
{
    if (LIKELY(!net->pinning.active) || move->device || !is_far(net, move->pid))
        return 0;
    const bool by_put = sending && move->origin && net->rma;
    return rdmai_may_pin(&net->pinning, move, by_put) ? 0 : PLACE_UNPINNED;
}

static void write_flow(struct network *net, struct flow *flow, bool sending, struct vote *vote,
                       uint32_t flags, struct tail *tail)
{
    for (size_t i = 0; i < flow->count; i++, tail->place += sizeof(struct place)) {
        rdmai_locate_move(net, &flow->moves[i], vote, tail->ticket);
        flow->moves[i].here.flags |= flags | pinning_flags(net, &flow->moves[i], sending);
        memcpy(tail->place, &flow->moves[i].here, sizeof(struct place));
        tail->ticket += tickets_size(net, flow->moves, i, i + 1);
    }
}

static bool fans(const struct move *moves, size_t count, size_t opposite)
{
    return count > 2 * opposite && moves[0].pid != moves[count - 1].pid;
}

rdma_status_t rdmai_write_places(struct network *net, struct move_lists *lists, struct round *round,
                                 char *bytes)
{
    const struct moves all = moves_of(lists);
    const uint32_t fans_out = fans(all.sends, all.nsends, all.nreceives) ? PLACE_FANS_OUT : 0;
    const uint32_t fans_in = fans(all.receives, all.nreceives, all.nsends) ? PLACE_FANS_IN : 0;
    size_t next_send = 0;
    size_t next_receive = 0;
    net->pinning.surveyed = false;
    if (!buffer_reserve(&lists->pairs, round->out.count * sizeof(struct pair_moves)))
        return FAIL(net->job, RDMA_ERR_NO_MEMORY, "no memory for a list of partners");
    for (size_t i = 0; i < round->out.count; i++) {
        struct parcel *parcel = &round->out.items[i];
        struct pair_moves *pair = BUFFER_PUSH(&lists->pairs, struct pair_moves);
        pair->pid = parcel->pid;
        pair->stage = PAIR_NEW;
        take_flow(&pair->sends, &lists->sends, &next_send, pair->pid);
        take_flow(&pair->receives, &lists->receives, &next_receive, pair->pid);
        parcel->bytes = bytes;
        bytes += parcel->length;
        struct tail tail = {.place = bytes - places_size(pair)};
        tail.ticket = tail.place - tickets_size(net, pair->sends.moves, 0, pair->sends.count) -
                      tickets_size(net, pair->receives.moves, 0, pair->receives.count);
        write_flow(net, &pair->sends, true, &round->vote, fans_out, &tail);
        write_flow(net, &pair->receives, false, &round->vote, fans_in, &tail);
        if (places_size(pair) == 0)
            lists->pairs.used -= sizeof *pair;
    }
    return RDMA_SUCCESS;
}

static const char *read_flow(struct flow *flow, const char *at)
{
    for (size_t i = 0; i < flow->count; i++, at += sizeof(struct place))
        memcpy(&flow->moves[i].there, at, sizeof(struct place));
    return at;
}

/* Cuts the flow's tickets off the end of the parcel. False if they are not there. */
static bool read_tickets(const struct network *net, struct flow *flow, struct parcel *parcel)
{
    for (size_t i = flow->count; i-- > 0;) {
        struct move *move = &flow->moves[i];
        if (!has_ticket(net, move->pid, move->there.flags & PLACE_DEVICE, !move->origin))
            continue;
        if (parcel->length < TICKET_SIZE)
            return false;
        parcel->length -= TICKET_SIZE;
        move->ticket = parcel->bytes + parcel->length;
    }
    return true;
}

rdma_status_t rdmai_read_pair(struct network *net, struct pair_moves *pair, struct parcel *parcel)
{
    if (parcel && !parcel->held && parcel->length >= places_size(pair)) {
        parcel->length -= places_size(pair);
        read_flow(&pair->sends, read_flow(&pair->receives, parcel->bytes + parcel->length));
        if (read_tickets(net, &pair->sends, parcel) && read_tickets(net, &pair->receives, parcel))
            return RDMA_SUCCESS;
    }
    return FAIL(net->job, RDMA_ERR_MPI, "an answer from pid %d is damaged", pair->pid);
}

rdma_status_t rdmai_read_places(struct network *net, const struct moves *moves, struct round *round)
{
    size_t next = 0;
    for (struct pair_moves *pair = moves->pairs; pair < moves->pairs + moves->npairs; pair++)
        TRY(rdmai_read_pair(net, pair, parcels_seek(&round->in, &next, pair->pid)));
    return RDMA_SUCCESS;
}

static int pid_at(const struct parcels *parcels, size_t index)
{
    return index < parcels->count ? parcels->items[index].pid : INT_MAX;
}

bool rdmai_next_partner(const struct round *round, struct partners *partners)
{
    const int out = pid_at(&round->out, partners->next_out);
    const int in = pid_at(&round->in, partners->next_in);
    if (out == INT_MAX && in == INT_MAX)
        return false;
    partners->pid = out < in ? out : in;
    partners->out = out == partners->pid ? &round->out.items[partners->next_out++] : NULL;
    partners->in = in == partners->pid ? &round->in.items[partners->next_in++] : NULL;
    return true;
}
