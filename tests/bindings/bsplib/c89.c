/* All twenty calls, through pointers of the standard's types, in what is both C89 and C++98.
 * printf and int32_t come with the header. */
#include "bsp.h"

static void (*const init)(void (*)(void), int, char **) = bsp_init;
static void (*const begin)(int) = bsp_begin;
static void (*const without_arguments[])(void) = {bsp_sync, bsp_end};
static void (*const stop)(const char *, ...) = bsp_abort;
static int (*const enquiries[])(void) = {bsp_pid, bsp_nprocs};
static double (*const seconds)(void) = bsp_time;
static void (*const push)(const void *, int) = bsp_push_reg;
static void (*const pop)(const void *) = bsp_pop_reg;
static void (*const putters[])(int, const void *, void *, int, int) = {bsp_put, bsp_hpput};
static void (*const getters[])(int, const void *, int, void *, int) = {bsp_get, bsp_hpget};
static void (*const set_tagsize)(int *) = bsp_set_tagsize;
static void (*const post)(int, const void *, const void *, int) = bsp_send;
static void (*const qsize)(int *, int *) = bsp_qsize;
static void (*const get_tag)(int *, void *) = bsp_get_tag;
static void (*const take)(void *, int) = bsp_move;
static int (*const hpmove)(void **, void **) = bsp_hpmove;

static void spmd(void)
{
    bsp_pid_t cells[2], got[2], pid, other;
    bsp_size_t size = sizeof pid;
    bsp_nprocs_t count;
    void *tag, *payload;
    int32_t i;

    begin(2);
    pid = enquiries[0]();
    other = enquiries[1]() - 1 - pid;
    push(cells, sizeof cells);
    set_tagsize(&size);
    without_arguments[0]();
    for (i = 0; i < 2; i++) {
        putters[i](other, &pid, cells, i * (int)sizeof pid, sizeof pid);
        getters[i](other, cells, i * (int)sizeof pid, &got[i], sizeof pid);
        post(other, &pid, NULL, 0);
        cells[i] = 10 + pid;
    }
    pop(cells);
    without_arguments[0]();
    qsize(&count, &size);
    get_tag(&size, &i);
    take(NULL, 0);
    if (count != 2 || i != other || hpmove(&tag, &payload) != 0 || seconds() < 0 ||
        cells[0] + cells[1] != 2 * other || got[0] + got[1] != 20 + 2 * other)
        stop("pid %d is wrong\n", pid);
    without_arguments[1]();
}

int main(int argc, char **argv)
{
    init(spmd, argc, argv);
    spmd();
    printf("said: done on %d\n", bsp_nprocs());
    return 0;
}
