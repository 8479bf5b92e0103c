/* The developers' benchmark program. It has the tables of rdma-bench and those of this folder. */
#include "tables.h"
#include "turns.h"

int main(int argc, char **argv)
{
    static const struct table *const tables[] = {
        &supersteps_table,  &halos_table,       &transposes_table,
        &reverse_table,     &lists_table,       &meshes_table,
        &creation_table,    &peaks_table,       &irregular_table,
        &collectives_table, &exact_table,       &threads_table,
        &memory_table,      &bsp_table,         &devices_table,
        &bare_table,        &rma_table,         &peers_table,
        &strided_table,     &operations_table,  &plans_table,
        &overlap_table,     &overlap_max_table, &overlap_step_table,
        &programs_table,    &crowd_table,       &sync_table,
        &growth_table,      &regions_table,     NULL};
    static const struct program program = {"bench", tables, turns_join, turns_next_round};
    return bench_main(&program, argc, argv);
}
