/* One function for each rule of the standard. Each starts and ends with nothing registered. */
#include "cases.h"

#include <time.h>

enum { LARGE = 300000 };

static void push_and_sync(const void *ident, int size)
{
    bsp_push_reg(ident, size);
    bsp_sync();
}

static void pop_and_sync(const void *ident)
{
    bsp_pop_reg(ident);
    bsp_sync();
}

static bool queue_holds(int count, int bytes)
{
    int counted = -1;
    int summed = -1;
    bsp_qsize(&counted, &summed);
    return counted == count && summed == bytes;
}

static void the_start_is_clean(void)
{
    void *tag = NULL;
    int status = 0;
    EXPECT(queue_holds(0, 0));
    EXPECT(bsp_hpmove(&tag, &tag) == -1);
    bsp_get_tag(&status, NULL);
    EXPECT(status == -1);

    const double before = bsp_time();
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    EXPECT(before >= 0 && before < 1000 && bsp_time() - before >= 0.002);
}

static void put_copies_at_the_call(void)
{
    static int array[LARGE];
    push_and_sync(array, sizeof array);
    for (int i = 0; i < LARGE; i++)
        array[i] = i + bsp_pid();
    bsp_put(right_pid(), array, array, 0, sizeof array);
    memset(array, 0, sizeof array);
    pop_and_sync(array); /* which may share the superstep */
    for (int i = 0; i < LARGE; i++)
        EXPECT(array[i] == i + left_pid());
}

static void gets_come_before_puts(void)
{
    int cells[2] = {0, 0};
    const int put[2] = {-1, -2};
    int got = 0;
    push_and_sync(cells, sizeof cells);
    bsp_put(right_pid(), put, cells, 0, sizeof put);
    bsp_get(right_pid(), cells, 0, &got, sizeof got);
    bsp_get(right_pid(), cells, 0, &cells[1], sizeof got);
    cells[0] = 10 + bsp_pid(); /* a get reads at the end of the superstep */
    pop_and_sync(cells);
    EXPECT(got == 10 + right_pid() && cells[0] == -1 && cells[1] == -2);
}

static void empty_transfers_do_nothing(void)
{
    bsp_put(-1, NULL, NULL, -1, 0);
    bsp_hpput(bsp_nprocs(), NULL, NULL, 0, 0);
    bsp_get(0, NULL, 5, NULL, 0);
    bsp_hpget(0, NULL, 5, NULL, 0);
    bsp_sync();
}

/* Pid 0 registers one address twice; the last pid gives it two partners. */
static void registrations_stack(void)
{
    int older = 0;
    int newer = 0;
    int *second = is_last() && bsp_pid() > 0 ? &newer : &older;
    const int values[] = {1, 2, 3};
    const int last = bsp_nprocs() - 1;
    push_and_sync(&older, sizeof older);

    bsp_push_reg(second, sizeof newer);
    if (bsp_pid() == 0)
        bsp_put(last, &values[0], &older, 0, sizeof older);
    bsp_sync();
    EXPECT(!is_last() || (older == 1 && newer == 0));

    bsp_pop_reg(second);
    if (bsp_pid() == 0)
        bsp_put(last, &values[1], &older, 0, sizeof older);
    bsp_sync();
    EXPECT(!is_last() || *second == 2);

    if (bsp_pid() == 0)
        bsp_put(last, &values[2], &older, 0, sizeof older);
    pop_and_sync(&older);
    EXPECT(!is_last() || older == 3);
}

static void size_zero_can_still_reach_others(void)
{
    int owned = 7;
    int got = 0;
    push_and_sync(&owned, bsp_pid() == 0 ? sizeof owned : 0);
    bsp_get(0, &owned, 0, &got, sizeof got);
    pop_and_sync(&owned);
    EXPECT(got == 7);
}

/* Pid 0 stays out of two registrations, whose pops it cannot tell apart. */
static void null_takes_part(void)
{
    int cells[2] = {0, 0};
    const int value = 5;
    int *first = bsp_pid() > 0 ? &cells[0] : NULL;
    int *second = bsp_pid() > 0 ? &cells[1] : NULL;
    bsp_push_reg(NULL, 0);
    bsp_push_reg(first, 0);
    push_and_sync(second, bsp_nprocs() > 1 ? sizeof value : 0);
    bsp_pop_reg(NULL);
    pop_and_sync(first);
    if (bsp_pid() > 0)
        bsp_put(bsp_pid(), &value, second, 0, sizeof value);
    pop_and_sync(second);
    EXPECT(bsp_pid() == 0 || cells[1] == value);
}

static void a_push_can_be_popped_at_once(void)
{
    int cells[2] = {0, 0};
    const int value = 9;
    push_and_sync(cells, sizeof cells);
    bsp_push_reg(cells, 0);
    pop_and_sync(cells);
    bsp_put(right_pid(), &value, cells, sizeof value, sizeof value);
    pop_and_sync(cells);
    EXPECT(cells[1] == value);
}

/* The table grows several times while each address has an empty registration under its own. */
static void many_registrations_pop_oldest_first(void)
{
    enum { COUNT = 70 };
    int cells[COUNT] = {0};
    for (int i = 0; i < COUNT; i++) {
        bsp_push_reg(&cells[i], 0);
        bsp_push_reg(&cells[i], sizeof *cells);
    }
    bsp_sync();
    for (int i = 0; i < COUNT; i++) {
        bsp_put(right_pid(), &i, &cells[i], 0, sizeof i);
        bsp_pop_reg(&cells[i]);
        bsp_pop_reg(&cells[i]);
    }
    bsp_sync();
    for (int i = 0; i < COUNT; i++)
        EXPECT(cells[i] == i);
}

static void empty_messages_arrive_and_expire(void)
{
    int status = -1;
    for (int i = 0; i < 3; i++)
        bsp_send(right_pid(), NULL, NULL, 0);
    EXPECT(queue_holds(0, 0));
    bsp_sync();
    EXPECT(queue_holds(3, 0));
    bsp_get_tag(&status, NULL);
    bsp_move(NULL, 0);
    EXPECT(status == 0 && queue_holds(2, 0));
    bsp_sync();
    EXPECT(queue_holds(0, 0));
}

static void the_tag_size_changes_at_the_sync(void)
{
    char tag[] = "....";
    int status = -1;
    EXPECT(set_tag_size(1) == 0 && set_tag_size(3) == 1);
    bsp_send(right_pid(), "abcd", NULL, 0);
    bsp_sync();
    bsp_get_tag(&status, tag);
    EXPECT(status == 0 && strcmp(tag, "....") == 0);

    EXPECT(set_tag_size(0) == 3);
    bsp_send(right_pid(), "abcd", NULL, 0);
    bsp_sync();
    bsp_get_tag(&status, tag);
    EXPECT(status == 0 && strcmp(tag, "abc.") == 0);
}

static void a_payload_can_be_changed_and_forwarded_in_place(void)
{
    static int array[LARGE];
    void *tag = NULL;
    void *payload = NULL;
    push_and_sync(array, sizeof array);
    array[LARGE - 1] = 40;
    bsp_send(right_pid(), NULL, array, sizeof array);
    bsp_sync();
    EXPECT(bsp_hpmove(&tag, &payload) == sizeof array);
    ((int *)payload)[LARGE - 1] += bsp_pid() + 1;
    bsp_hpput(right_pid(), payload, array, 0, sizeof array);
    pop_and_sync(array);
    EXPECT(array[LARGE - 1] == 41 + left_pid());
}

/* Pid 0 pushes one address again and again, or NULL; the others push a cell each time. */
static void deep_stacks_unwind(void)
{
    enum { COUNT = 300 };
    int cells[COUNT] = {0};
    const int last = bsp_nprocs() - 1;
    for (int i = 0; i < COUNT; i++) {
        bsp_push_reg(bsp_pid() > 0 ? &cells[i] : cells, sizeof *cells);
        bsp_push_reg(bsp_pid() > 0 ? (char *)&cells[i] + 1 : NULL, 0);
    }
    bsp_sync();
    for (int i = 0; i < COUNT; i++)
        bsp_pop_reg(bsp_pid() > 0 ? (char *)&cells[i] + 1 : NULL);
    for (int top = COUNT - 1; top > 0; top -= COUNT / 3) {
        if (bsp_pid() == 0)
            bsp_put(last, &top, cells, 0, sizeof top);
        for (int i = top; i > top - COUNT / 3; i--)
            bsp_pop_reg(bsp_pid() > 0 ? &cells[i] : cells);
        bsp_sync();
        EXPECT(!is_last() || cells[last > 0 ? top : 0] == top);
    }
}

void check_rules(void)
{
    the_start_is_clean();
    put_copies_at_the_call();
    gets_come_before_puts();
    empty_transfers_do_nothing();
    registrations_stack();
    size_zero_can_still_reach_others();
    null_takes_part();
    a_push_can_be_popped_at_once();
    many_registrations_pop_oldest_first();
    deep_stacks_unwind();
    empty_messages_arrive_and_expire();
    the_tag_size_changes_at_the_sync();
    a_payload_can_be_changed_and_forwarded_in_place();
}
