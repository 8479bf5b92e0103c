/* What the tests of the device layer share. */
#ifndef TESTS_DEVICE_API_H
#define TESTS_DEVICE_API_H

#include "support/application.h"

#include "device/device.h"

#define SMALL ((size_t)4096)

/* For the calls of device.h. */
extern struct job layer_job;
#define DONE(call) EXPECT((call) == RDMA_SUCCESS, "%s", layer_job.cause)
#define SAYS(words) EXPECT(strstr(layer_job.cause, words), "%s", layer_job.cause)

/* Ends the layer, whatever ran before. */
void stop_layer(void);

/* Starts it by rank, if it has not started. Gives the device. */
int start_layer(void);

void *device_bytes(size_t size);
void *pinned_bytes(size_t size);
rdma_stream_t *new_stream(void);

/* With the application's own copies, which wait for nothing else. At most SMALL bytes. */
void put_key(void *address, size_t size, uint64_t key);
bool has_key(const void *address, size_t size, uint64_t key);
void put_key_slowly(rdma_stream_t *stream, void *address, uint64_t key);

#endif
