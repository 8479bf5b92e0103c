/* In superstep 4 the last process is killed, stops, exits, loses its network or unmaps a region, as
 * TEST_FAULT says. lost_process.sh judges how the job ends. */
#include "mpi/abort.h"

#include "support/faults.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static bool fault_is(const char *name)
{
    const char *fault = getenv("TEST_FAULT");
    return fault && strcmp(fault, name) == 0;
}

/* "wire" is the device of a network namespace that tools/on-hosts has made. */
static void set_link(bool up)
{
    EXPECT(getenv("ON_HOSTS_ID"), "only the link of a pretend host may be cut");
    /* NOLINTNEXTLINE(cert-env33-c): constant commands */
    ck_assert_int_eq(system(up ? "ip link set wire up" : "ip link set wire down"), 0);
}

static void inject_fault(void *region)
{
    if (fault_is("kill") || fault_is("stop"))
        raise(fault_is("kill") ? SIGKILL : SIGSTOP);
    if (fault_is("exit"))
        exit(EXIT_SUCCESS);
    if (fault_is("cut"))
        set_link(false);
    if (fault_is("unmap"))
        munmap(region, LARGE);
}

/* With only small puts, a fence has no step after its beginning that could refuse it. */
static rdma_status_t unmap_in_split_fence(char *region, bool doomed)
{
    OK(rdma_fence(ctx));
    OK(rdma_put(ctx, region, right, region, 1));
    OK(rdma_fence_begin(ctx));
    if (doomed)
        munmap(region, LARGE);
    OK(rdma_fence_end(ctx));
    return rdma_fence(ctx);
}

START_TEST(a_process_fails_in_superstep_4)
{
    const bool doomed = me == nprocs - 1;
    char *region = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *block = NULL;
    OK(rdma_register_global(ctx, region, LARGE, NULL));
    OK(rdma_alloc(ctx, LARGE, RDMA_HOST, &block, NULL));
    rdma_status_t status = RDMA_SUCCESS;
    for (uint64_t step = 1; !status && step <= 4; step++) {
        fill(block, LARGE, step + (uint64_t)me, 0);
        OK(rdma_put(ctx, block, right, region, LARGE));
        if (step == 4) {
            meet();
            pause_ms(doomed ? 20 : 0); /* lets the barrier's last message leave */
            if (fault_is("stop") || fault_is("kill") || fault_is("cut"))
                set_timeout(0.3);
        }
        if (step == 4 && doomed)
            inject_fault(region);
        if (step == 4 && fault_is("unmap-split"))
            status = unmap_in_split_fence(region, doomed);
        else if (fault_is("unmap"))
            status = rdma_fence_peers(ctx, (int[]){left, right}, 2);
        else
            status = rdma_fence(ctx);
        EXPECT(status || is_filled(region, LARGE, step + (uint64_t)left, 0), "WRONG DATA");
    }
    if (doomed && fault_is("cut"))
        set_link(true); /* or the launcher could not end this process */
    printf("%s\n", status ? error_seen : "the fence succeeded");
    fflush(stdout);
    pause_ms(me == 0 ? 200 : 1e5);
    rdmai_end_job(7);
}
END_TEST

GROUP("lost-process", SETUP_CONTEXT, &a_process_fails_in_superstep_4);
