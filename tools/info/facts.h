/* The sections of the report. All are collective over the world. */
#ifndef INFO_FACTS_H
#define INFO_FACTS_H

#include <rdma.h>
#include <stdbool.h>

/* Prints what rdma_describe tells, and returns this process's status from it. */
rdma_status_t print_library(rdma_t *ctx);

void print_nodes(void);

/* Returns whether every process has a device. */
bool print_devices(void);

#endif
