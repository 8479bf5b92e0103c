/* The sections of the report. All are collective over the world. */
#ifndef INFO_FACTS_H
#define INFO_FACTS_H

#include <rdma.h>
#include <stdbool.h>

/* Prints one group of what rdma_describe tells, or with NULL all. Returns this process's status
 * from that call. */
rdma_status_t print_library(rdma_t *ctx, const char *group);

void print_nodes(void);

/* Returns whether every process has a device. */
bool print_devices(void);

#endif
