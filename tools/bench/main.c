/* rdma-bench tells a user what librdma costs on their machine, beside hand-written MPI. */
#include "bench.h"

int main(int argc, char **argv)
{
    static const struct table *const tables[] = {
        &supersteps_table,  &halos_table,       &transposes_table,
        &reverse_table,     &lists_table,       &meshes_table,
        &creation_table,    &peaks_table,       &irregular_table,
        &collectives_table, &exact_table,       &threads_table,
        &memory_table,      &bsp_table,         &devices_table,
        &one_device_table,  &busy_stream_table, NULL};
    return bench_main(&(struct program){.name = "rdma-bench", .tables = tables}, argc, argv);
}
