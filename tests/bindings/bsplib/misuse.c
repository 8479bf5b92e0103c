/* Every case must end the job. test.sh has the message that each must give. */
#include "cases.h"

#include <limits.h>
#include <mpi.h>

/* Runs the statements if the case has this name. */
#define CASE(text, ...)                                                                            \
    if (strcmp(name, text) == 0) {                                                                 \
        __VA_ARGS__;                                                                               \
        return true;                                                                               \
    }

static int x[2], y[2], number;
static void *pointer;

static void nothing(void)
{
}

static bool make_call(const char *name)
{
    CASE("end", bsp_end())
    CASE("pid", bsp_pid())
    CASE("time", bsp_time())
    CASE("sync", bsp_sync())
    CASE("push_reg", bsp_push_reg(x, 4))
    CASE("pop_reg", bsp_pop_reg(NULL))
    CASE("put", bsp_put(0, y, x, 0, 4))
    CASE("hpput", bsp_hpput(0, y, x, 0, 4))
    CASE("get", bsp_get(0, x, 0, y, 4))
    CASE("hpget", bsp_hpget(0, x, 0, y, 4))
    CASE("set_tagsize", set_tag_size(4))
    CASE("send", bsp_send(0, NULL, NULL, 0))
    CASE("qsize", bsp_qsize(&number, &number))
    CASE("get_tag", bsp_get_tag(&number, NULL))
    CASE("move", bsp_move(NULL, 0))
    CASE("hpmove", bsp_hpmove(&pointer, &pointer))
    return false;
}

static int world_rank(void)
{
    bsp_nprocs();
    MPI_Comm_rank(MPI_COMM_WORLD, &number);
    return number;
}

static bool before_begin(const char *name)
{
    CASE("begin-zero", bsp_begin(0))
    CASE("begin-on-some", if (world_rank() == 0) bsp_begin(2))
    CASE("init-null", bsp_init(NULL, 0, NULL))
    CASE("init-twice", bsp_init(nothing, 0, NULL), bsp_init(nothing, 0, NULL))
    CASE("init-without-spmd", bsp_init(nothing, 0, NULL), bsp_begin(2))
    CASE("no-end", bsp_begin(1))
    return strncmp(name, "before-", 7) == 0 && make_call(name + 7);
}

/* x is registered, and the queue holds a message with a tag. */
static void prepare(void)
{
    bsp_begin(bsp_nprocs());
    bsp_push_reg(x, sizeof x);
    set_tag_size(4);
    bsp_sync();
    bsp_send(bsp_pid(), y, y, sizeof y);
    bsp_sync();
}

static bool of_transfers(const char *name)
{
    CASE("put-pid", bsp_put(bsp_nprocs(), y, x, 0, 4))
    CASE("hpget-pid", bsp_hpget(-1, x, 0, y, 4))
    CASE("put-size", bsp_put(0, y, x, 0, -4))
    CASE("get-offset", bsp_get(0, x, -4, y, 4))
    CASE("put-range", bsp_put(0, y, x, 5, 4))
    CASE("get-range", bsp_get(0, x, INT_MAX, y, INT_MAX))
    CASE("put-source", bsp_put(0, NULL, x, 0, 4))
    CASE("hpput-inner", bsp_hpput(0, y, &x[1], 0, 4))
    CASE("put-early", bsp_push_reg(y, 4), bsp_put(0, x, y, 0, 4))
    CASE("get-popped", bsp_pop_reg(x), bsp_sync(), bsp_get(0, x, 0, y, 4))
    CASE("put-hidden", bsp_push_reg(x, 2), bsp_sync(), bsp_put(0, y, x, 0, 4))
    CASE("put-to-null", bsp_push_reg(is_last() ? NULL : y, 4), bsp_sync(),
         bsp_put(1, x, y, 0, is_last() ? 0 : 4))
    CASE("put-by-null", bsp_push_reg(is_last() ? NULL : y, 4), bsp_sync(),
         bsp_put(0, x, NULL, 0, is_last() ? 4 : 0))
    return false;
}

static bool of_registrations(const char *name)
{
    CASE("push-size", bsp_push_reg(y, -1))
    CASE("push-all-null", bsp_push_reg(NULL, 4), bsp_sync())
    CASE("push-all-null-last", bsp_push_reg(NULL, 4))
    CASE("pop-twice", bsp_pop_reg(x), bsp_pop_reg(x))
    CASE("pop-null", bsp_pop_reg(NULL), bsp_sync())
    CASE("push-on-one", if (is_last()) bsp_push_reg(y, 4); bsp_sync())
    CASE("pop-on-one", bsp_push_reg(y, 4); if (is_last()) bsp_pop_reg(x); bsp_sync())
    CASE("pop-another", bsp_push_reg(y, 4), bsp_pop_reg(is_last() ? x : y), bsp_sync())
    CASE("pop-null-for-address", bsp_push_reg(NULL, 0), bsp_pop_reg(is_last() ? NULL : x),
         bsp_sync())
    return false;
}

static bool of_messages(const char *name)
{
    CASE("tagsize-null", bsp_set_tagsize(NULL))
    CASE("tagsize-negative", set_tag_size(-1))
    CASE("tagsize-on-one", if (is_last()) set_tag_size(4); bsp_sync())
    CASE("tagsize-differs", set_tag_size(bsp_pid()), bsp_sync())
    CASE("send-pid", bsp_send(bsp_nprocs(), y, NULL, 0))
    CASE("send-size", bsp_send(0, y, y, -1))
    CASE("send-tag", bsp_send(0, NULL, y, 4))
    CASE("send-payload", bsp_send(0, y, NULL, 4))
    CASE("qsize-count", bsp_qsize(NULL, &number))
    CASE("qsize-bytes", bsp_qsize(&number, NULL))
    CASE("get_tag-status", bsp_get_tag(NULL, y))
    CASE("get_tag-tag", bsp_get_tag(&number, NULL))
    CASE("move-size", bsp_move(y, -1))
    CASE("move-payload", bsp_move(NULL, 4))
    CASE("move-empty", bsp_move(y, 4), bsp_move(y, 4))
    CASE("hpmove-tag", bsp_hpmove(NULL, &pointer))
    CASE("hpmove-payload", bsp_hpmove(&pointer, NULL))
    return false;
}

static bool of_the_spmd_part(const char *name)
{
    CASE("begin-twice", bsp_begin(1))
    CASE("init-inside", bsp_init(nothing, 0, NULL))
    CASE("finalize-inside", MPI_Finalize())
    CASE("end-meets-sync", if (!is_last()) bsp_sync())
    CASE("end-meets-push", bsp_push_reg(y, 4); if (is_last()) bsp_sync())
    return false;
}

bool run_misuse(const char *name)
{
    if (before_begin(name))
        return true;
    prepare();
    const bool found =
        of_transfers(name) || of_registrations(name) || of_messages(name) || of_the_spmd_part(name);
    bsp_end();
    return found || (strncmp(name, "after-", 6) == 0 && make_call(name + 6));
}
