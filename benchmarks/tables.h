/* The tables that only the library's developers need. A new one is also listed in main.c. */
#ifndef BENCHMARKS_TABLES_H
#define BENCHMARKS_TABLES_H

#include "bench/bench.h"

extern const struct table bare_table, crowd_table, growth_table, operations_table, overlap_table,
    overlap_max_table, overlap_step_table, peers_table, plans_table, programs_table, regions_table,
    rma_table, strided_table, sync_table;

#endif
