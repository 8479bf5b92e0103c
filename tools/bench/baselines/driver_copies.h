/* The driver's own copies, with nothing of librdma in between. OpenCL names no memory by an
 * address, so there they are the device layer's. */
#ifndef BENCH_BASELINES_DRIVER_COPIES_H
#define BENCH_BASELINES_DRIVER_COPIES_H

#include <rdma_device.h>

struct driver_stream {
    rdma_stream_t *stream;
    void *native;
};

/* Rows that are `pitch` bytes apart. */
struct rows {
    char *first;
    size_t pitch;
};

/* On the selected device. */
struct driver_stream driver_stream_open(void);

/* Without this, a copy from the selected device to device `far` may go through the host. */
void driver_enable_peer(int far);

void driver_copy(struct driver_stream on, char *to, const char *from, size_t size);
void driver_copy_rows(struct driver_stream on, struct rows to, struct rows from, size_t width,
                      size_t count);
void driver_wait(struct driver_stream on);

#endif
