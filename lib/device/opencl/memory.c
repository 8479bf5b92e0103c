/* Each buffer is named by addresses that are reserved for it and that the host cannot read. */
#include "device/opencl/opencl.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Addresses stay reserved past a buffer's end, and for a while after it is freed, so that a stray
 * pointer is refused and not taken for the host's. */
#define GUARD_SIZE (64 * KIB)
#define FREED_MAX 64

#define RELAY_MAX (4 * MIB)

struct opencl_block {
    struct range addresses;
    struct range handle; /* the value of `buffer` */
    cl_mem buffer;       /* NULL once it is freed */
    size_t size;
    uint64_t id;
};

static struct ranges device_blocks, pinned_blocks, handles;
static struct opencl_block *freed[FREED_MAX];
static size_t frees;
static uint64_t last_id;

static void forget(struct opencl_block *block)
{
    if (!block)
        return;
    rdmai_ranges_remove(&device_blocks, &block->addresses);
    munmap((void *)block->addresses.start, block->addresses.size);
    free(block);
}

void rdmai_cl_forget_freed(void)
{
    for (size_t i = 0; i < FREED_MAX; i++) {
        forget(freed[i]);
        freed[i] = NULL;
    }
}

static bool list(struct ranges *table, struct range addresses, cl_mem buffer, size_t size)
{
    struct opencl_block *block = malloc(sizeof *block);
    if (!block)
        return false;
    pthread_mutex_lock(&rdmai_cl.lock);
    *block = (struct opencl_block){addresses, range_of(buffer, 1), buffer, size, ++last_id};
    bool listed = rdmai_ranges_add(&handles, &block->handle);
    if (listed && !(listed = rdmai_ranges_add(table, &block->addresses)))
        rdmai_ranges_remove(&handles, &block->handle);
    pthread_mutex_unlock(&rdmai_cl.lock);
    if (!listed)
        free(block);
    return listed;
}

/* Takes over one reference to `buffer`. */
static rdma_status_t name_buffer(struct job *job, cl_mem buffer, size_t size, void **address)
{
    const size_t reserved = size + GUARD_SIZE;
    void *start =
        mmap(NULL, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED && list(&device_blocks, range_of(start, reserved), buffer, size)) {
        *address = start;
        return RDMA_SUCCESS;
    }
    if (start != MAP_FAILED)
        munmap(start, reserved);
    rdmai_cl.clReleaseMemObject(buffer);
    return FAIL(job, RDMA_ERR_NO_MEMORY, "the host has no addresses or memory to name the buffer");
}

static rdma_status_t unpin(struct job *job, cl_mem buffer, void *address)
{
    rdma_status_t status =
        CALL_CL(job, clEnqueueUnmapMemObject, rdmai_cl.queue, buffer, address, 0, NULL, NULL);
    if (!status)
        status = CALL_CL(job, clFinish, rdmai_cl.queue);
    rdmai_cl.clReleaseMemObject(buffer);
    return status;
}

/* Pinned memory is a buffer on the host that stays mapped, which no command names. */
static rdma_status_t pin(struct job *job, cl_mem buffer, size_t size, void **address)
{
    cl_int code = CL_SUCCESS;
    void *start = rdmai_cl.clEnqueueMapBuffer(
        rdmai_cl.queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, NULL, NULL, &code);
    if (code != CL_SUCCESS) {
        rdmai_cl.clReleaseMemObject(buffer);
        return rdmai_cl_fail(job, "clEnqueueMapBuffer", code, true);
    }
    if (!list(&pinned_blocks, range_of(start, size), buffer, size)) {
        unpin(job, buffer, start);
        return FAIL(job, RDMA_ERR_NO_MEMORY, "no host memory for the table of buffers");
    }
    *address = start;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_cl_allocate(struct job *job, int device, enum device_memory kind, size_t size,
                                void **address)
{
    (void)device;
    if (kind == MEMORY_MANAGED)
        return FAIL(job, RDMA_ERR_UNSUPPORTED,
                    "OpenCL has no managed memory; use rdma_device_alloc, and copy");
    const bool pinned = kind == MEMORY_PINNED;
    const cl_mem_flags flags = CL_MEM_READ_WRITE | (pinned ? CL_MEM_ALLOC_HOST_PTR : 0);
    cl_int code = CL_SUCCESS;
    cl_mem buffer = rdmai_cl.clCreateBuffer(rdmai_cl.context, flags, size, NULL, &code);
    if (code != CL_SUCCESS)
        return rdmai_cl_fail(job, "clCreateBuffer", code, true);
    return pinned ? pin(job, buffer, size, address) : name_buffer(job, buffer, size, address);
}

rdma_status_t rdmai_cl_release(struct job *job, int device, enum device_memory kind, void *address)
{
    (void)device;
    const bool pinned = kind == MEMORY_PINNED;
    pthread_mutex_lock(&rdmai_cl.lock);
    struct opencl_block *block = ranges_at(pinned ? &pinned_blocks : &device_blocks, address);
    cl_mem buffer = block->buffer;
    block->buffer = NULL;
    rdmai_ranges_remove(&handles, &block->handle);
    if (pinned) {
        rdmai_ranges_remove(&pinned_blocks, &block->addresses);
        free(block);
    } else {
        forget(freed[frees % FREED_MAX]);
        freed[frees++ % FREED_MAX] = block;
    }
    pthread_mutex_unlock(&rdmai_cl.lock);
    return pinned ? unpin(job, buffer, address) : CALL_CL(job, clReleaseMemObject, buffer);
}

rdma_status_t rdmai_cl_adopt_buffer(struct job *job, void *buffer, void **address, size_t *size)
{
    cl_context context = NULL;
    cl_mem_object_type type = 0;
    TRY_CL(job, clGetMemObjectInfo, buffer, CL_MEM_CONTEXT, HANDLE_SIZE, &context, NULL);
    TRY_CL(job, clGetMemObjectInfo, buffer, CL_MEM_TYPE, sizeof type, &type, NULL);
    TRY_CL(job, clGetMemObjectInfo, buffer, CL_MEM_SIZE, sizeof *size, size, NULL);
    if (context != rdmai_cl.context)
        return FAIL(job, RDMA_ERR_ARGUMENT,
                    "the buffer is of another context; call rdma_opencl_adopt_context before any "
                    "other call, or after rdma_device_finalize");
    if (type != CL_MEM_OBJECT_BUFFER)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the object is an image or a pipe, not a buffer");
    pthread_mutex_lock(&rdmai_cl.lock);
    const bool named = ranges_at(&handles, buffer) != NULL;
    pthread_mutex_unlock(&rdmai_cl.lock);
    if (named)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the buffer has a pointer already");
    TRY_CL(job, clRetainMemObject, buffer);
    return name_buffer(job, buffer, *size, address);
}

/* A copy of the block whose addresses include this one; all zeros for the host's. */
static struct opencl_block block_at(const void *address, size_t *offset)
{
    pthread_mutex_lock(&rdmai_cl.lock);
    const struct opencl_block *found = ranges_at(&device_blocks, address);
    const struct opencl_block block = found ? *found : (struct opencl_block){0};
    pthread_mutex_unlock(&rdmai_cl.lock);
    *offset = (uintptr_t)address - block.addresses.start;
    return block;
}

bool rdmai_cl_inspect(const void *address, struct device_allocation *allocation)
{
    size_t offset = 0;
    const struct opencl_block block = block_at(address, &offset);
    if (!block.buffer || offset >= block.size)
        return false;
    *allocation = (struct device_allocation){(char *)block.addresses.start, block.size, block.id,
                                             .device = rdmai_cl.index};
    return true;
}

/* A kernel's buffer may be the end of an array, from which it counts backwards. */
bool rdmai_cl_buffer(const void *address, void **buffer, size_t *offset)
{
    const struct opencl_block block = block_at(address, offset);
    *buffer = block.buffer;
    return block.buffer && *offset <= block.size;
}

struct copy_side {
    cl_mem buffer; /* NULL on the host */
    size_t offset;
};

static rdma_status_t resolve(struct job *job, const void *address, size_t size,
                             struct copy_side *side)
{
    const struct opencl_block block = block_at(address, &side->offset);
    side->buffer = block.buffer;
    if (block.id && !block.buffer)
        return FAIL(job, RDMA_ERR_ARGUMENT, "the device memory at %p was freed", address);
    if (block.id && !fits(side->offset, size, block.size))
        return FAIL(job, RDMA_ERR_RANGE,
                    "%zu bytes at offset %zu pass the end of a device allocation (%zu bytes)", size,
                    side->offset, block.size);
    return RDMA_SUCCESS;
}

static rdma_status_t pass_through(struct job *job, cl_command_queue queue, cl_mem relay, char *dst,
                                  const char *src, size_t size)
{
    for (size_t done = 0; done < size; done += RELAY_MAX) {
        const size_t part = min_size(size - done, RELAY_MAX);
        TRY_CL(job, clEnqueueWriteBuffer, queue, relay, CL_FALSE, 0, part, src + done, 0, NULL,
               NULL);
        TRY_CL(job, clEnqueueReadBuffer, queue, relay, CL_FALSE, 0, part, dst + done, 0, NULL,
               NULL);
    }
    return RDMA_SUCCESS;
}

/* OpenCL has no copy from host to host, so this goes through a buffer that lives until it ends. */
static rdma_status_t copy_on_host(struct job *job, cl_command_queue queue, void *dst,
                                  const void *src, size_t size)
{
    cl_int code = CL_SUCCESS;
    cl_mem relay = rdmai_cl.clCreateBuffer(rdmai_cl.context, CL_MEM_READ_WRITE,
                                           min_size(size, RELAY_MAX), NULL, &code);
    TRY(check_cl(job, "clCreateBuffer", code));
    const rdma_status_t status = pass_through(job, queue, relay, dst, src, size);
    rdmai_cl.clReleaseMemObject(relay);
    return status;
}

rdma_status_t rdmai_cl_copy(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                            size_t size)
{
    cl_command_queue queue = stream->native;
    struct copy_side to;
    struct copy_side from;
    TRY(resolve(job, dst, size, &to));
    TRY(resolve(job, src, size, &from));
    if (to.buffer && from.buffer)
        TRY_CL(job, clEnqueueCopyBuffer, queue, from.buffer, to.buffer, from.offset, to.offset,
               size, 0, NULL, NULL);
    else if (to.buffer)
        TRY_CL(job, clEnqueueWriteBuffer, queue, to.buffer, CL_FALSE, to.offset, size, src, 0, NULL,
               NULL);
    else if (from.buffer)
        TRY_CL(job, clEnqueueReadBuffer, queue, from.buffer, CL_FALSE, from.offset, size, dst, 0,
               NULL, NULL);
    else
        TRY(copy_on_host(job, queue, dst, src, size));
    return rdmai_cl_submit(job, stream);
}

rdma_status_t rdmai_cl_copy_rows(struct job *job, rdma_stream_t *stream, void *dst, const void *src,
                                 size_t size, size_t rows, size_t pitch)
{
    struct copy_side to;
    struct copy_side from;
    TRY(resolve(job, dst, (rows - 1) * pitch + size, &to));
    TRY(resolve(job, src, (rows - 1) * pitch + size, &from));
    const size_t offset = to.buffer ? to.offset : from.offset;
    const size_t in_buffer[3] = {offset % pitch, offset / pitch, 0};
    const size_t in_host[3] = {0, 0, 0};
    const size_t extent[3] = {size, rows, 1};
    if (to.buffer)
        TRY_CL(job, clEnqueueWriteBufferRect, stream->native, to.buffer, CL_FALSE, in_buffer,
               in_host, extent, pitch, 0, pitch, 0, src, 0, NULL, NULL);
    else
        TRY_CL(job, clEnqueueReadBufferRect, stream->native, from.buffer, CL_FALSE, in_buffer,
               in_host, extent, pitch, 0, pitch, 0, dst, 0, NULL, NULL);
    return rdmai_cl_submit(job, stream);
}

rdma_status_t rdmai_cl_fill(struct job *job, rdma_stream_t *stream, void *dst, int byte,
                            size_t size)
{
    struct copy_side to;
    TRY(resolve(job, dst, size, &to));
    if (!to.buffer)
        return FAIL(job, RDMA_ERR_ARGUMENT, "%p is not device memory", dst);
    unsigned char pattern[16];
    memset(pattern, byte, sizeof pattern);
    const size_t width = (to.offset | size) % sizeof pattern ? 1 : sizeof pattern;
    TRY_CL(job, clEnqueueFillBuffer, stream->native, to.buffer, pattern, width, to.offset, size, 0,
           NULL, NULL);
    return rdmai_cl_submit(job, stream);
}
