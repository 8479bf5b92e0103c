/* The sections of the report. All are collective over the world. */
#ifndef INFO_FACTS_H
#define INFO_FACTS_H

#include <rdma.h>
#include <stdbool.h>

void print_build(void);
void print_mpi(void);
void print_settings(void);
void print_nodes(const rdma_t *ctx);
void print_paths(rdma_t *ctx);

/* True if every process has a device. */
bool print_devices(void);

#endif
