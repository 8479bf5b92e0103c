/* No unrelated process is taken for a peer, or can delay one by locking /dev/shm. */
#include "context/context.h" /* before the harness declares a global `ctx` */
#include "job/wait.h"
#include "transport/rma/window.h"

#include "support/faults.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

/* Whether the right neighbour is believed to be the process that has this OS pid. */
static bool passes_for_right(int os_pid)
{
    struct member *member = &ctx->net.node.members[right];
    const int own = member->os_pid;
    member->os_pid = os_pid;
    const bool passes = rdmai_node_can_read(&ctx->net.node, right);
    member->os_pid = own;
    return passes;
}

/* The child waits until the pipe is closed. */
static int fork_idler(int *pipe_end)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    const int child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], &(char){0}, 1));
    }
    ck_assert_int_gt(child, 0);
    close(ends[0]);
    *pipe_end = ends[1];
    return child;
}

START_TEST(no_other_process_passes_for_a_peer)
{
    int pipe_end = -1;
    int children[8];
    ck_assert(nprocs >= 3 && nprocs <= (int)COUNT_OF(children));
    open_context();
    const struct member *members = ctx->net.node.members;
    if (!passes_for_right(members[right].os_pid))
        puts("SKIP: process_vm_readv is denied, so nothing passes");
    const int child = fork_idler(&pipe_end);
    MPI_Allgather(&child, 1, MPI_INT, children, 1, MPI_INT, MPI_COMM_WORLD);
    for (int pid = 0; pid < nprocs; pid++) {
        EXPECT(pid == right || !passes_for_right(members[pid].os_pid), "pid %d passes", pid);
        EXPECT(!passes_for_right(children[pid]), "pid %d's child passes", pid);
    }
    meet();
    close(pipe_end);
    waitpid(child, NULL, 0);
    close_context();

    /* A process can always read itself. */
    open_context_with("RDMA_SINGLE_COPY", "off");
    ck_assert(!rdmai_node_can_read(&ctx->net.node, me));
    close_context();
}
END_TEST

/* Each try is one reduction. */
START_TEST(a_lock_on_dev_shm_delays_no_turn)
{
    int turn = NO_TURN;
    open_context();
    const int directory = open("/dev/shm", O_RDONLY);
    flock(directory, LOCK_SH | LOCK_NB);
    const long before = spied.collectives;
    OK(rdmai_turn_take(&ctx->net.node, ctx->job.comm, &turn));
    rdmai_turn_end(turn);
    ck_assert_int_lt(spied.collectives - before, 1000);
    close(directory);
    close_context();
}
END_TEST

START_TEST(turns_do_not_overlap)
{
    int turn = NO_TURN;
    double spans[8][2];
    ck_assert_int_le(nprocs, COUNT_OF(spans));
    OK(rdma_init(MPI_COMM_SELF, &ctx));
    meet();
    OK(rdmai_turn_take(&ctx->net.node, ctx->job.comm, &turn));
    double own[2] = {rdmai_seconds()};
    pause_ms(20);
    own[1] = rdmai_seconds();
    rdmai_turn_end(turn);
    meet();
    MPI_Allgather(own, 2, MPI_DOUBLE, spans, 2, MPI_DOUBLE, MPI_COMM_WORLD);
    for (int pid = 0; pid < me; pid++)
        ck_assert(spans[pid][1] <= own[0] || own[1] <= spans[pid][0]);
    close_context();
}
END_TEST

GROUP("peer-identity", SETUP_MPI, &no_other_process_passes_for_a_peer,
      &a_lock_on_dev_shm_delays_no_turn, &turns_do_not_overlap);
