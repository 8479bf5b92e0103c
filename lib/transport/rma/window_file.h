/* The file in which an MPI with FAULT_WINDOWS_NEED_FILE keeps a window's state for a node. */
#ifndef RDMAI_TRANSPORT_RMA_WINDOW_FILE_H
#define RDMAI_TRANSPORT_RMA_WINDOW_FILE_H

#include "job/node.h"

/* Collective over the job. Gives all RDMA_ERR_LIMIT unless every node can have that file. */
rdma_status_t rdmai_window_file_check(struct node *node);

#endif
