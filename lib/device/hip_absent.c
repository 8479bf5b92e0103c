/* Stands in where the build found no headers of HIP. */
#include "device/backend.h"

const struct backend rdmai_hip = {.id = RDMA_BACKEND_HIP, .name = "HIP"};
