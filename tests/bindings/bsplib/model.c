/* Random supersteps against a sequential model. Every process draws all processes' calls from one
 * seed, makes its own, and keeps a model of everybody's memory. TEST_SEED and TEST_STEPS vary it.
 */
#include "cases.h"

enum {
    MOST_PIDS = 8,
    MEMORY = 1 << 16,
    BASES = 4,
    MOST_AREAS = 12,
    MOST_CALLS = 40,
    MOST_TAG = 40
};
enum { NO_BASE = -1 };

/* Few bases, so that one address often has several registrations with different partners. */
struct area {
    int base[MOST_PIDS];
    int size[MOST_PIDS];
    bool active, popped;
};

struct call {
    enum kind { PUT, HPPUT, GET, HPGET, SEND } kind;
    int from, to; /* the caller and the pid that it names */
    int local, remote, size;
    unsigned char *bytes; /* as they were read; a message's tag follows them */
};

static unsigned char memory[MEMORY], constant[MEMORY], model[MOST_PIDS][MEMORY];
static struct area areas[MOST_AREAS]; /* the oldest first */
static struct call calls[MOST_CALLS];
static int area_count, call_count, tag_size, next_tag_size, nprocs, self;
static long compared[SEND + 1];
static uint64_t state;

static int below(int limit)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % (uint64_t)limit);
}

static int size_up_to(int limit)
{
    const int scale = 4 << 2 * below(8);
    return below((scale < limit ? scale : limit) + 1);
}

static unsigned char *address_of(const struct area *area)
{
    return area->base[self] == NO_BASE ? NULL : memory + area->base[self];
}

static void push(void)
{
    if (area_count == MOST_AREAS)
        return;
    struct area *area = &areas[area_count++];
    *area = (struct area){0};
    for (int pid = 0; pid < nprocs; pid++) {
        const int choice = below(BASES + 1);
        area->base[pid] = choice == BASES ? NO_BASE : choice * 4099;
        if (choice < BASES && below(6) > 0)
            area->size[pid] = MEMORY - area->base[pid] - below(MEMORY / 2);
    }
    bsp_push_reg(address_of(area), area->size[self]);
}

/* Whether `pid`'s address names a later area: in a pop, or else in a transfer. */
static bool is_hidden(int index, int pid, bool from_pop)
{
    for (int later = index + 1; later < area_count; later++) {
        if (areas[later].base[pid] == areas[index].base[pid] &&
            (from_pop ? !areas[later].popped : areas[later].active))
            return true;
    }
    return false;
}

static void pop(void)
{
    const int index = below(MOST_AREAS);
    if (index >= area_count || areas[index].popped)
        return;
    for (int pid = 0; pid < nprocs; pid++) {
        if (areas[index].base[pid] != NO_BASE && is_hidden(index, pid, true))
            return;
    }
    areas[index].popped = true;
    bsp_pop_reg(address_of(&areas[index]));
}

static void change_tag_size(void)
{
    const int size = below(2) ? below(MOST_TAG + 1) : 0;
    EXPECT(set_tag_size(size) == next_tag_size);
    next_tag_size = size;
}

static void scribble(void)
{
    const int pid = below(nprocs);
    const int size = size_up_to(MEMORY);
    const int start = below(MEMORY - size + 1);
    memcpy(model[pid] + start, constant + below(MEMORY - size + 1), size);
    if (pid == self)
        memcpy(memory + start, model[pid] + start, size);
}

static unsigned char *copy_of(const unsigned char *bytes, int size)
{
    unsigned char *copy = malloc(size + 1);
    EXPECT(copy);
    return memcpy(copy, bytes, size);
}

static void send_message(struct call call)
{
    call.size = size_up_to(MEMORY - MOST_TAG);
    call.local = below(MEMORY - MOST_TAG - call.size + 1);
    call.bytes = copy_of(model[call.from] + call.local, call.size + tag_size);
    calls[call_count++] = call;
    if (call.from == self)
        bsp_send(call.to, memory + call.local + call.size, memory + call.local, call.size);
}

static void transfer(struct call call)
{
    const int index = below(area_count + 1);
    const struct area *area = &areas[index];
    if (index == area_count || !area->active || area->base[call.from] == NO_BASE ||
        area->size[call.to] == 0 || is_hidden(index, call.from, false))
        return;
    call.size = size_up_to(area->size[call.to]);
    const int room = area->size[call.to] - call.size;
    const int offset = below(4) ? below(room + 1) : room;
    call.remote = area->base[call.to] + offset;
    call.local = below(MEMORY - call.size + 1);
    if (call.kind == PUT || call.kind == HPPUT)
        call.bytes =
            copy_of((call.kind == PUT ? model[call.from] : constant) + call.local, call.size);
    calls[call_count++] = call;
    if (call.from != self)
        return;
    if (call.kind == PUT)
        bsp_put(call.to, memory + call.local, address_of(area), offset, call.size);
    else if (call.kind == HPPUT)
        bsp_hpput(call.to, constant + call.local, address_of(area), offset, call.size);
    else if (call.kind == GET)
        bsp_get(call.to, address_of(area), offset, memory + call.local, call.size);
    else
        bsp_hpget(call.to, address_of(area), offset, memory + call.local, call.size);
}

static void communicate(void)
{
    struct call call = {.kind = below(SEND + 1)};
    call.from = below(nprocs);
    call.to = below(nprocs);
    (call.kind == SEND ? send_message : transfer)(call);
}

static bool is_get(const struct call *call)
{
    return call->kind == GET || call->kind == HPGET;
}

static void write_model(void)
{
    struct call *const end = calls + call_count;
    for (struct call *call = calls; call < end; call++) {
        compared[call->kind] += call->size > 0;
        if (is_get(call))
            call->bytes = copy_of(model[call->to] + call->remote, call->size);
    }
    for (const struct call *call = calls; call < end; call++) {
        if (is_get(call))
            memcpy(model[call->from] + call->local, call->bytes, call->size);
    }
    for (int pid = 0; pid < nprocs; pid++) {
        for (const struct call *call = calls; call < end; call++) {
            if (call->from == pid && (call->kind == PUT || call->kind == HPPUT))
                memcpy(model[call->to] + call->remote, call->bytes, call->size);
        }
    }
}

/* `manner` picks the call, and how much of the payload it takes. */
static void receive(const struct call *sent, int manner)
{
    static unsigned char tag[MOST_TAG + 1], payload[MEMORY + 1];
    if (manner == 0) {
        void *tag_at = NULL;
        void *payload_at = NULL;
        EXPECT(bsp_hpmove(&tag_at, &payload_at) == sent->size);
        EXPECT((uintptr_t)tag_at % 16 == 0 && (uintptr_t)payload_at % 16 == 0);
        EXPECT(memcmp(tag_at, sent->bytes + sent->size, tag_size) == 0);
        EXPECT(memcmp(payload_at, sent->bytes, sent->size) == 0);
        return;
    }
    const int taken = manner == 1 ? sent->size / 2 : sent->size;
    int status = -1;
    tag[tag_size] = payload[taken] = '#';
    bsp_get_tag(&status, tag);
    bsp_move(payload, manner == 1 ? taken : MEMORY);
    EXPECT(status == sent->size && tag[tag_size] == '#' && payload[taken] == '#');
    EXPECT(memcmp(tag, sent->bytes + sent->size, tag_size) == 0);
    EXPECT(memcmp(payload, sent->bytes, taken) == 0);
}

static void check_queue(int step)
{
    const struct call *expected[MOST_CALLS];
    int count = 0;
    int bytes = 0;
    for (int pid = 0; pid < nprocs; pid++) {
        for (const struct call *call = calls; call < calls + call_count; call++) {
            if (call->kind == SEND && call->from == pid && call->to == self) {
                expected[count++] = call;
                bytes += call->size;
            }
        }
    }
    for (int i = 0; i <= count; i++) {
        int counted = -1;
        int summed = -1;
        bsp_qsize(&counted, &summed);
        EXPECT(counted == count - i && summed == bytes);
        if (i == count || (step + i) % 11 == 0) /* some are left unread */
            return;
        receive(expected[i], (step + i) % 3);
        bytes -= expected[i]->size;
    }
}

static void start_superstep(void)
{
    int kept = 0;
    for (int i = 0; i < area_count; i++) {
        areas[i].active = true;
        if (!areas[i].popped)
            areas[kept++] = areas[i];
    }
    area_count = kept;
    while (call_count > 0)
        free(calls[--call_count].bytes);
    tag_size = next_tag_size;
}

static long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

void check_model(void)
{
    static void (*const changes[])(void) = {push, push, pop, pop, pop, pop, pop, change_tag_size};
    const long seed = setting("TEST_SEED", 1);
    const long steps = setting("TEST_STEPS", 300);
    nprocs = bsp_nprocs();
    self = bsp_pid();
    EXPECT(nprocs <= MOST_PIDS);
    state = (uint64_t)seed;
    for (int i = 0; i < MEMORY; i++)
        constant[i] = (unsigned char)below(256);

    for (int step = 0; step < steps; step++) {
        const bool plain = below(3) > 0;
        for (int left = below(MOST_CALLS + 1); left > 0; left--) {
            if (!plain && below(3) == 0)
                changes[below(sizeof changes / sizeof *changes)]();
            else
                (below(4) ? communicate : scribble)();
        }
        EXPECT(memcmp(memory, model[self], MEMORY) == 0);
        bsp_sync();
        write_model();
        if (memcmp(memory, model[self], MEMORY) != 0)
            bsp_abort("FAILED: pid %d's memory differs in step %d of seed %ld", self, step, seed);
        check_queue(step);
        start_superstep();
    }
    for (int kind = 0; kind <= SEND; kind++)
        EXPECT(steps < 100 || compared[kind] > steps / 10);
}
