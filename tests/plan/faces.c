/* Face plans and line plans. TEST_SEED and TEST_STEPS vary the random lists of faces. */
#include "support/mirror.h"

#include <limits.h>
#include <rdma_binding.h>

enum { TAGS = 3, FACES_MAX = 256 };
static const int tags[TAGS] = {0, 1, INT_MAX};

/* A face's bytes are made from a key that its sender and its receiver both can compute. */
struct plan {
    size_t count;
    rdma_face_t faces[FACES_MAX];
    uint64_t send_keys[FACES_MAX], receive_keys[FACES_MAX];
    rdma_halo_t *halo;
    uint64_t step;
    struct home home;
};

static uint64_t route_key(uint64_t seed, int from, int to, int tag)
{
    return scramble(scramble(scramble(scramble(seed) + (uint64_t)from) + (uint64_t)to) + tag);
}

/* Lists the tags of the messages from one pid to another. Half of the pairs have none. */
static size_t list_messages(uint64_t seed, int from, int to, int *list)
{
    size_t count = 0;
    for (size_t t = 0; t < TAGS && route_key(seed, from, to, -1) % 2; t++) {
        for (uint64_t n = route_key(seed, from, to, tags[t]) % 3; n > 0; n--)
            list[count++] = tags[t];
    }
    return count;
}

static size_t size_of(uint64_t key)
{
    return 1 + draw(&key, (size_t)1 << draw(&key, 17));
}

/* Pairs sends and receives at random. A size of 1 stands for one still to be found. */
static size_t add_faces(uint64_t seed, uint64_t *own, int pid, rdma_face_t *faces)
{
    int sends[2 * TAGS], receives[2 * TAGS];
    const size_t nsends = list_messages(seed, me, pid, sends);
    const size_t nreceives = list_messages(seed, pid, me, receives);
    const size_t count = max_size(nsends, nreceives) + draw(own, 2);
    size_t order[2 * TAGS + 1];
    shuffle(own, order, count);
    for (size_t i = 0; i < count; i++) {
        faces[i] = (rdma_face_t){.pid = pid,
                                 .send_size = i < nsends,
                                 .receive_size = order[i] < nreceives,
                                 .send_tag = i < nsends ? sends[i] : 0,
                                 .receive_tag = order[i] < nreceives ? receives[order[i]] : 1};
    }
    return count;
}

/* The n-th send with a pid and a tag has the key and the size of the n-th such receive. */
static void number_face(struct plan *plan, uint64_t seed, size_t i)
{
    rdma_face_t *face = &plan->faces[i];
    plan->send_keys[i] = route_key(seed, me, face->pid, face->send_tag);
    plan->receive_keys[i] = route_key(seed, face->pid, me, face->receive_tag);
    for (const rdma_face_t *before = plan->faces; before < face; before++) {
        if (before->pid != face->pid)
            continue;
        plan->send_keys[i] += before->send_size && before->send_tag == face->send_tag;
        plan->receive_keys[i] += before->receive_size && before->receive_tag == face->receive_tag;
    }
    face->send_size *= size_of(plan->send_keys[i]);
    face->receive_size *= size_of(plan->receive_keys[i]);
}

static void open_plan(struct plan *plan)
{
    OK(rdma_halo_create_faces(ctx, (int)plan->count, plan->count ? plan->faces : NULL,
                              plan->home.kind == HOME_HOST ? 0 : RDMA_HALO_DEVICE, &plan->halo));
    home_attach(&plan->home, plan->halo);
}

static void draw_plan(struct plan *plan, uint64_t seed, uint64_t *own)
{
    static rdma_face_t faces[FACES_MAX];
    size_t order[FACES_MAX];
    *plan = (struct plan){.home = home_open(seed)};
    for (int pid = 0; pid < nprocs; pid++)
        plan->count += add_faces(seed, own, pid, faces + plan->count);
    if (draw(own, 2))
        faces[plan->count++] =
            (rdma_face_t){.pid = MPI_PROC_NULL, .send_size = 1, .receive_size = 1};
    shuffle(own, order, plan->count);
    for (size_t i = 0; i < plan->count; i++) {
        plan->faces[i] = faces[order[i]];
        number_face(plan, seed, i);
    }
}

/* Checks the buffer of a side of `size` bytes. */
static struct mirror mirror_of(struct plan *plan, size_t i, size_t size, char *buffer)
{
    static char image[128 * KIB];
    const int pid = plan->faces[i].pid;
    const bool on_device = plan->home.kind != HOME_HOST;
    size = pid == MPI_PROC_NULL ? 0 : size;
    EXPECT((buffer != NULL) == (size > 0) && (uintptr_t)buffer % 64 == 0,
           "the buffer of %zu bytes for pid %d is at %p", size, pid, (void *)buffer);
    return (struct mirror){.home = &plan->home,
                           .image = on_device ? image : buffer,
                           .size = size,
                           .device = buffer,
                           .on_device = on_device};
}

static void pack(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        void *buffer = &buffer;
        OK(rdma_halo_send_buffer(plan->halo, (int)i, &buffer));
        struct mirror mirror = mirror_of(plan, i, plan->faces[i].send_size, buffer);
        fill(mirror.image, mirror.size, scramble(plan->send_keys[i]) + plan->step + 1, 0);
        mirror_write(&mirror);
    }
}

static void begin(struct plan *plan)
{
    OK(rdma_halo_begin(plan->halo, NULL));
    plan->step++;
}

static void check_face(struct plan *plan, size_t i)
{
    void *buffer = &buffer;
    OK(rdma_halo_receive_buffer(plan->halo, (int)i, &buffer));
    struct mirror mirror = mirror_of(plan, i, plan->faces[i].receive_size, buffer);
    mirror_read(&mirror);
    EXPECT(is_filled(mirror.image, mirror.size, scramble(plan->receive_keys[i]) + plan->step, 0),
           "step %lu: face %zu, from pid %d, is wrong", (unsigned long)plan->step, i,
           plan->faces[i].pid);
}

static void check_faces(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        check_face(plan, i);
}

static void await_face(struct plan *plan, size_t i)
{
    for (int arrived = 0; !arrived;)
        OK(rdma_halo_test_face(plan->halo, (int)i, &arrived));
    check_face(plan, i);
}

static void run_step(struct plan *plan, uint64_t *own)
{
    pack(plan);
    if (draw(own, 8 * (size_t)nprocs) == 0)
        pause_ms(1);
    if (plan->step > 0)
        check_faces(plan); /* packing since then must not have changed them */
    if (draw(own, 2)) {
        OK(rdma_halo_exchange(plan->halo, NULL));
        plan->step++;
    } else {
        begin(plan);
        for (size_t i = draw(own, plan->count + 1); i < plan->count; i++)
            await_face(plan, i);
        OK(rdma_halo_end(plan->halo));
    }
    check_faces(plan);
}

START_TEST(random_faces_match_by_tag_and_order)
{
    static struct plan plan;
    ck_assert_int_lt(nprocs, FACES_MAX / (2 * TAGS + 1));
    const uint64_t seed = number_from("TEST_SEED", (uint64_t)nprocs) * 1000000;
    const uint64_t rounds = number_from("TEST_STEPS", model_rounds(nprocs <= 4 ? 150 : 50));
    uint64_t own = scramble(seed + (uint64_t)me + 1);
    for (uint64_t round = 0; round < rounds; round++) {
        draw_plan(&plan, seed + round, &own);
        open_plan(&plan);
        for (int step = 0; step < 4; step++)
            run_step(&plan, &own);
        OK(rdma_halo_destroy(plan.halo));
        home_close(&plan.home);
    }
}
END_TEST

/* Face 0 is with `prev` and face 1 with `next`. */
static struct plan *open_chain(int prev, int next, size_t forward, size_t backward)
{
    static struct plan plan;
    plan = (struct plan){
        .count = 2,
        .faces = {{prev, backward, forward, 1, 0, {0}}, {next, forward, backward, 0, 1, {0}}},
        .send_keys = {2 * (uint64_t)me + 1, 2 * (uint64_t)me},
        .receive_keys = {2 * (uint64_t)prev, 2 * (uint64_t)next + 1}};
    open_plan(&plan);
    return &plan;
}

static int prev_or_wall(void)
{
    return me > 0 ? left : MPI_PROC_NULL;
}

static int next_or_wall(void)
{
    return me < nprocs - 1 ? right : MPI_PROC_NULL;
}

START_TEST(a_sender_does_not_lap_a_slow_receiver)
{
    struct plan *plan = open_chain(prev_or_wall(), next_or_wall(), 1000, 0);
    for (int step = 0; step < 40; step++) {
        pack(plan);
        begin(plan);
        OK(rdma_halo_end(plan->halo));
        if (me == nprocs - 1)
            pause_ms(1);
        check_faces(plan);
    }
}
END_TEST

/* A send buffer's address may change with each step within a node, though not between nodes. So the
 * library refuses a step for which the caller has not asked for the buffer again. */
START_TEST(every_send_buffer_is_asked_for_in_every_step)
{
    struct plan *plan = open_chain(left, right, 1000, 8);
    void *buffer;
    for (int step = 0; step < 3; step++) {
        REFUSED(rdma_halo_exchange(plan->halo, NULL), RDMA_ERR_ARGUMENT,
                "face 0's send buffer was not asked for");
        OK(rdma_halo_send_buffer(plan->halo, 0, &buffer));
        REFUSED(rdma_halo_begin(plan->halo, NULL), RDMA_ERR_ARGUMENT, "face 1's send buffer");
        pack(plan);
        begin(plan);
        OK(rdma_halo_end(plan->halo));
        check_faces(plan);
    }
    REFUSED(rdma_halo_set_name(plan->halo,
                               "0123456789012345678901234567890123456789012345678901234567890123"),
            RDMA_ERR_LIMIT, "at most 63 bytes");
}
END_TEST

/* Pid 0 begins only after all the others have looked at their faces. */
START_TEST(faces_arrive_one_by_one)
{
    struct plan *plan = open_chain(left, right, 100 * KIB, 10);
    void *buffer;
    REFUSED(rdma_halo_receive_buffer(plan->halo, 0, &buffer), RDMA_ERR_BUSY, "face 0");
    for (int step = 0; step < 3; step++) {
        pack(plan);
        if (me > 0)
            begin(plan);
        for (int i = 0; me > 0 && i < 2; i++) {
            if (plan->faces[i].pid > 0) {
                await_face(plan, (size_t)i);
                continue;
            }
            int arrived = 1, ready = 1;
            OK(rdma_halo_test_face(plan->halo, i, &arrived));
            OK(rdma_halo_test(plan->halo, &ready));
            EXPECT(!arrived && !ready, "face %d arrived before it was sent", i);
            REFUSED(rdma_halo_receive_buffer(plan->halo, i, &buffer), RDMA_ERR_BUSY, "arrived");
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (me == 0)
            begin(plan);
        REFUSED(rdma_halo_send_buffer(plan->halo, 0, &buffer), RDMA_ERR_BUSY, "in flight");
        OK(rdma_halo_end(plan->halo));
        check_faces(plan);
    }
}
END_TEST

START_TEST(calls_on_a_face_check_their_arguments)
{
    struct plan *plan = open_chain(left, right, 8, 8);
    void *buffer;
    int arrived;
    REFUSED(rdma_halo_send_buffer(plan->halo, 2, &buffer), RDMA_ERR_ARGUMENT, "face 2");
    REFUSED(rdma_halo_send_buffer(plan->halo, 0, NULL), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_halo_swap(plan->halo, 0, 0, NULL, NULL, NULL, NULL), RDMA_ERR_ARGUMENT, "plan");
    pack(plan);
    begin(plan);
    REFUSED(rdma_halo_test_face(plan->halo, -1, &arrived), RDMA_ERR_ARGUMENT, "face -1");
    REFUSED(rdma_halo_test_face(plan->halo, 0, NULL), RDMA_ERR_ARGUMENT, "NULL");
    OK(rdma_halo_end(plan->halo));
    REFUSED(rdma_halo_receive_buffer(plan->halo, 2, &buffer), RDMA_ERR_ARGUMENT, "face 2");
    REFUSED(rdma_halo_receive_buffer(plan->halo, 0, NULL), RDMA_ERR_ARGUMENT, "NULL");
    check_faces(plan);

    rdma_halo_t *line;
    OK(rdma_halo_create_line(ctx, left, right, 8, 0, &line));
    REFUSED(rdma_halo_send_buffer(line, 0, &buffer), RDMA_ERR_ARGUMENT, "plan");
    REFUSED(rdma_halo_begin(line, NULL), RDMA_ERR_ARGUMENT, "rdma_halo_swap");
}
END_TEST

enum { START, END, FIELDS_MAX = 3, CAPACITY = 96 * 1024 };

struct line {
    rdma_halo_t *halo;
    int pids[2]; /* at the start and at the end */
    uint64_t step;
    struct home home;
    uint64_t dice; /* chooses the form of each swap */
};

static struct line open_line(int prev, int next)
{
    static uint64_t opened;
    struct line line = {.pids = {prev, next}, .home = home_open(opened++)};
    line.dice = scramble(opened) + (uint64_t)me;
    OK(rdma_halo_create_line(ctx, prev, next, CAPACITY, 0, &line.halo));
    home_attach(&line.home, line.halo);
    return line;
}

static void close_line(struct line *line)
{
    OK(rdma_halo_destroy(line->halo));
    home_close(&line->home);
}

static uint64_t line_key(const struct line *line, int pid, int side, int field)
{
    return scramble(line->step) + (uint64_t)((pid * 2 + side) * FIELDS_MAX + field);
}

/* What a caller may do in a split swap: overwrite the send buffers, and test. The receive buffers
 * keep their bytes meanwhile. */
static rdma_status_t end_swap(struct line *line, int nfields, bool in_place,
                              struct mirror mirrors[2][FIELDS_MAX][2])
{
    for (int i = 0; !in_place && i < 2 * nfields; i++) {
        struct mirror *sent = &mirrors[i % 2][i / 2][0];
        memset(sent->image, 0, sent->size);
        mirror_write(sent);
    }
    for (int ready = (int)draw(&line->dice, 2); !ready;)
        OK(rdma_halo_test(line->halo, &ready));
    for (int i = 0; i < 2 * nfields; i++) {
        const struct mirror *awaited = &mirrors[i % 2][i / 2][!in_place];
        EXPECT(is_filled(awaited->image, awaited->size, line_key(line, me, i % 2, i / 2), 0),
               "a receive buffer was written before rdma_halo_end");
    }
    return rdma_halo_end(line->halo);
}

/* Swaps in either form, and checks that the arrays change only where a successful call says so. */
static void swap(struct line *line, int nfields, size_t size, bool in_place, rdma_status_t status)
{
    enum { GUARD = 16 };
    static char sent[2][FIELDS_MAX][CAPACITY + 1 + GUARD], apart[2][FIELDS_MAX][sizeof sent[0][0]];
    const void *from[2][FIELDS_MAX];
    void *to[2][FIELDS_MAX];
    struct mirror mirrors[2][FIELDS_MAX][2];
    line->step++;
    for (int side = START; side <= END; side++) {
        for (int f = 0; f < nfields; f++) {
            for (int k = 0; k <= !in_place; k++) {
                struct mirror *mirror = &mirrors[side][f][k];
                *mirror = (struct mirror){.home = &line->home,
                                          .image = k ? apart[side][f] : sent[side][f],
                                          .size = size + GUARD};
                fill(mirror->image, mirror->size, line_key(line, me, side, f), 0);
                to[side][f] = mirror_place(mirror);
                from[side][f] = k ? from[side][f] : to[side][f];
                mirror_write(mirror);
            }
        }
    }
    const bool prev = line->pids[START] != MPI_PROC_NULL || line->step % 2;
    const bool next = line->pids[END] != MPI_PROC_NULL || line->step % 2;
    const bool split = draw(&line->dice, 2);
    rdma_status_t got = (split ? rdma_halo_swap_begin : rdma_halo_swap)(
        line->halo, nfields, size, prev ? from[START] : NULL, next ? from[END] : NULL,
        prev ? to[START] : NULL, next ? to[END] : NULL);
    if (split) {
        OK(got);
        memset(from, 0, sizeof from);
        memset(to, 0, sizeof to);
        got = end_swap(line, nfields, in_place, mirrors);
    }
    REFUSED(got, status, status == RDMA_ERR_LIMIT ? "capacity" : "pid");
    for (int side = START; side <= END; side++) {
        const size_t written = status || line->pids[side] == MPI_PROC_NULL ? 0 : size;
        for (int f = 0; f < nfields; f++) {
            const char *bytes = mirrors[side][f][!in_place].image;
            mirror_read(&mirrors[side][f][!in_place]);
            for (int k = 0; k <= !in_place; k++)
                mirror_close(&mirrors[side][f][k]);
            EXPECT(is_filled(bytes, written, line_key(line, line->pids[side], !side, f), 0) &&
                       is_filled(bytes + written, size + GUARD - written,
                                 line_key(line, me, side, f), written),
                   "step %lu: side %d of field %d is wrong", (unsigned long)line->step, side, f);
        }
    }
}

START_TEST(lines_swap_any_size_in_rings_and_between_walls)
{
    const int partner = (me ^ 1) < nprocs ? me ^ 1 : me;
    struct line lines[] = {open_line(left, right), open_line(prev_or_wall(), next_or_wall()),
                           open_line(right, left), open_line(partner, partner),
                           open_line(me, me),      open_line(MPI_PROC_NULL, MPI_PROC_NULL)};
    uint64_t common = 0, own = scramble((uint64_t)me + 1);
    for (uint64_t turn = 0; turn < 2 + model_rounds(58); turn++) {
        for (struct line *line = lines; line < lines + COUNT_OF(lines); line++) {
            const int nfields = 1 + (int)draw(&common, FIELDS_MAX);
            const size_t drawn = draw(&common, (size_t)1 << draw(&common, 19));
            if (draw(&own, 30 * (size_t)nprocs) == 0)
                pause_ms(1);
            swap(line, nfields, min_size(drawn, (size_t)(CAPACITY / nfields)), draw(&own, 2),
                 RDMA_SUCCESS);
        }
    }
    swap(&lines[0], 0, 8, false, RDMA_SUCCESS);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        close_line(&lines[i]);
}
END_TEST

START_TEST(a_line_survives_refused_calls)
{
    struct line line = open_line(left, right);
    swap(&line, 1, CAPACITY + 1, false, RDMA_ERR_LIMIT);
    swap(&line, 3, CAPACITY / 3 + 1, false, RDMA_ERR_LIMIT);
    swap(&line, 3, CAPACITY / 3, false, RDMA_SUCCESS);

    char byte = 0;
    const void *from[] = {&byte, &byte};
    void *to[] = {&byte, &byte};
    REFUSED(rdma_halo_swap(line.halo, 2, SIZE_MAX / 2 + 1, from, from, to, to), RDMA_ERR_LIMIT,
            "capacity");
    REFUSED(rdma_halo_swap(line.halo, -1, 1, from, from, to, to), RDMA_ERR_ARGUMENT, "nfields");
    REFUSED(rdma_halo_swap(line.halo, 1, 1, from, NULL, to, to), RDMA_ERR_ARGUMENT, "NULL");
    REFUSED(rdma_halo_swap(line.halo, 2, 1, from, from, (void *[]){&byte, NULL}, to),
            RDMA_ERR_ARGUMENT, "field 1");

    const rdma_status_t told = left == 0 || right == 0 ? RDMA_ERR_MISMATCH : RDMA_SUCCESS;
    swap(&line, 1, CAPACITY + (me == 0), false, me == 0 ? RDMA_ERR_LIMIT : told);
    swap(&line, 1, CAPACITY, false, RDMA_SUCCESS);
    close_line(&line);
}
END_TEST

START_TEST(neighbours_on_a_line_must_pass_the_same_numbers)
{
    struct line line = open_line(left, right);
    const bool near = nprocs > 1 && (me == 0 || left == 0 || right == 0);
    const rdma_status_t status = near ? RDMA_ERR_MISMATCH : RDMA_SUCCESS;
    swap(&line, 1, me == 0 ? CAPACITY : 8, false, status);
    swap(&line, 1, me == 0 ? 0 : 8, true, status);
    swap(&line, me == 0 ? 3 : 1, me == 0 ? 8 : 24, false, status);
    swap(&line, 3, 8, false, RDMA_SUCCESS);
    close_line(&line);
}
END_TEST

/* Pid 0's call is refused, and the others begin only after it has returned. The calls in between
 * leave causes of their own. */
START_TEST(a_refused_split_swap_waits_for_nobody_and_reports_at_its_end)
{
    struct line line = open_line(left, right);
    char byte = 7;
    const void *from[] = {&byte};
    void *to[] = {&byte};
    if (me == 0) {
        OK(rdma_halo_swap_begin(line.halo, 1, 1, from, NULL, to, to));
        REFUSED(rdma_halo_swap_begin(line.halo, 1, 1, from, from, to, to), RDMA_ERR_BUSY,
                "in flight");
        REFUSED(rdma_halo_swap(line.halo, 1, 1, from, from, to, to), RDMA_ERR_BUSY, "in flight");
        REFUSED(rdma_halo_refuse_swap(line.halo, RDMA_ERR_RANGE, "f", "x"), RDMA_ERR_BUSY,
                "in flight");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 0)
        REFUSED(rdma_halo_end(line.halo), RDMA_ERR_ARGUMENT, "end buffer of field 0 is NULL");
    else
        REFUSED(rdma_halo_swap(line.halo, 1, 1, from, from, to, to),
                left == 0 || right == 0 ? RDMA_ERR_MISMATCH : RDMA_SUCCESS, "pid 0 was refused");
    REFUSED(rdma_halo_end(line.halo), RDMA_ERR_ARGUMENT, "no exchange in flight");
    swap(&line, 2, 100, false, RDMA_SUCCESS);
    close_line(&line);
}
END_TEST

START_TEST(a_split_swap_allocates_only_for_more_fields)
{
    int got[2] = {-1, -1};
    const void *from[] = {&me};
    rdma_halo_t *line;
    OK(rdma_halo_create_line(ctx, left, right, sizeof me, 0, &line));
    for (int step = 0; step < 5; step++) {
        const long before = spied.allocations;
        spied.fail_at = step == 0 ? before + 1 : 0;
        OK(rdma_halo_swap_begin(line, 1, sizeof me, from, from, (void *[]){got},
                                (void *[]){got + 1}));
        REFUSED(rdma_halo_end(line), step == 0 ? RDMA_ERR_NO_MEMORY : RDMA_SUCCESS, "no memory");
        ck_assert(step < 2 || spied.allocations == before);
        ck_assert(step == 0 ? got[0] == -1 && got[1] == -1 : got[0] == left && got[1] == right);
    }
}
END_TEST

/* Only the receive buffer is still in use. */
START_TEST(a_split_swap_lets_its_send_buffers_be_freed)
{
    int *sent, *got;
    rdma_halo_t *line;
    OK(rdma_halo_create_line(ctx, left, right, sizeof me, 0, &line));
    OK(rdma_alloc(ctx, sizeof *sent, RDMA_HOST, (void **)&sent, NULL));
    OK(rdma_alloc(ctx, 2 * sizeof *got, RDMA_HOST, (void **)&got, NULL));
    *sent = me;
    const void *from[] = {sent};
    OK(rdma_halo_swap_begin(line, 1, sizeof me, from, from, (void *[]){got}, (void *[]){got + 1}));
    OK(rdma_free(ctx, sent));
    REFUSED(rdma_free(ctx, got), RDMA_ERR_BUSY, "uses the block");
    REFUSED(rdma_halo_destroy(line), RDMA_ERR_BUSY, "in flight");
    OK(rdma_halo_end(line));
    ck_assert(got[0] == left && got[1] == right);
}
END_TEST

GROUP("faces", SETUP_CONTEXT, &random_faces_match_by_tag_and_order,
      &a_sender_does_not_lap_a_slow_receiver, &every_send_buffer_is_asked_for_in_every_step,
      &faces_arrive_one_by_one, &calls_on_a_face_check_their_arguments,
      &lines_swap_any_size_in_rings_and_between_walls, &a_line_survives_refused_calls,
      &neighbours_on_a_line_must_pass_the_same_numbers,
      &a_refused_split_swap_waits_for_nobody_and_reports_at_its_end,
      &a_split_swap_allocates_only_for_more_fields, &a_split_swap_lets_its_send_buffers_be_freed);

GROUP("device-faces", SETUP_CONTEXT, &random_faces_match_by_tag_and_order,
      &lines_swap_any_size_in_rings_and_between_walls, &a_line_survives_refused_calls,
      &neighbours_on_a_line_must_pass_the_same_numbers);
