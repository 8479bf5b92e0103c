/* Stands in where the build found no headers of OpenCL. */
#include "device/backend.h"

const struct backend rdmai_opencl = {.id = RDMA_BACKEND_OPENCL, .name = "OpenCL"};
