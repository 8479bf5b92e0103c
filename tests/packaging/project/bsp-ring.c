/* examples/ring.c in BSPlib. */
#include <bsp.h>
#include <stdio.h>

int main(void)
{
    bsp_begin(bsp_nprocs());
    const int pid = (int)bsp_pid();
    const int nprocs = (int)bsp_nprocs();
    int received = -1;
    bsp_push_reg(&received, sizeof received);
    bsp_sync();
    bsp_put((pid + 1) % nprocs, &pid, &received, 0, sizeof pid);
    bsp_sync();
    printf("pid %d of %d received %d\n", pid, nprocs, received);
    bsp_end();
    return 0;
}
