/* The module is compiled from its text when a process first needs it. */
#include "device/opencl/opencl.h"

#include <stdlib.h>

/* Every launch has this size of group, as PoCL compiles a kernel again for each size. */
#define GROUP_SIZE 64

static void add_build_log(struct job *job, cl_program program)
{
    size_t size = 0;
    rdmai_cl.clGetProgramBuildInfo(program, rdmai_cl.device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log && rdmai_cl.clGetProgramBuildInfo(program, rdmai_cl.device, CL_PROGRAM_BUILD_LOG, size,
                                              log, NULL) == CL_SUCCESS)
        rdmai_set_cause(job, "%s: %s", job->cause, log);
    free(log);
}

rdma_status_t rdmai_cl_module_load(struct job *job, int device, void **module)
{
    (void)device;
    const char *text = (const char *)rdmai_module_text;
    cl_int code = CL_SUCCESS;
    cl_program program =
        rdmai_cl.clCreateProgramWithSource(rdmai_cl.context, 1, &text, NULL, &code);
    TRY(check_cl(job, "clCreateProgramWithSource", code));
    const rdma_status_t status =
        CALL_CL(job, clBuildProgram, program, 1, &rdmai_cl.device, "-w", NULL, NULL);
    if (status) {
        add_build_log(job, program);
        rdmai_cl.clReleaseProgram(program);
    } else {
        *module = program;
    }
    return status;
}

void rdmai_cl_module_unload(int device, void *module)
{
    (void)device;
    rdmai_cl.clReleaseProgram(module);
}

rdma_status_t rdmai_cl_kernel_load(struct job *job, int device, void *module, const char *name,
                                   void **kernel)
{
    (void)device;
    cl_int code = CL_SUCCESS;
    *kernel = rdmai_cl.clCreateKernel(module, name, &code);
    return check_cl(job, "clCreateKernel", code);
}

void rdmai_cl_kernel_unload(void *kernel)
{
    rdmai_cl.clReleaseKernel(kernel);
}

static rdma_status_t enqueue(struct job *job, cl_command_queue queue, cl_kernel kernel,
                             const struct kernel_call *call,
                             const struct kernel_arguments *arguments, void *const *buffers)
{
    size_t group = 0;
    TRY_CL(job, clGetKernelWorkGroupInfo, kernel, rdmai_cl.device, CL_KERNEL_WORK_GROUP_SIZE,
           sizeof group, &group, NULL);
    group = min_size(group, GROUP_SIZE);
    const size_t threads = groups_for(call, group) * group;
    TRY_CL(job, clSetKernelArg, kernel, 0, sizeof *arguments, arguments);
    for (cl_uint i = 0; i < KERNEL_BUFFERS; i++)
        TRY_CL(job, clSetKernelArg, kernel, i + 1, HANDLE_SIZE, &buffers[i]);
    return CALL_CL(job, clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &threads, &group, 0, NULL,
                   NULL);
}

rdma_status_t rdmai_cl_launch(struct job *job, rdma_stream_t *stream, void *kernel,
                              const struct kernel_call *call)
{
    struct kernel_arguments arguments = {0};
    void *buffers[KERNEL_BUFFERS] = {0};
    memcpy(arguments.value, call->value, sizeof arguments.value);
    for (size_t i = 0; i < call->buffers; i++) {
        size_t offset = 0;
        if (call->buffer[i] && !rdmai_cl_buffer(call->buffer[i], &buffers[i], &offset))
            return FAIL(job, RDMA_ERR_ARGUMENT, "%p is not device memory", call->buffer[i]);
        arguments.buffer[i] = offset;
    }
    pthread_mutex_lock(&rdmai_cl.lock);
    const rdma_status_t status = enqueue(job, stream->native, kernel, call, &arguments, buffers);
    pthread_mutex_unlock(&rdmai_cl.lock);
    return status ? status : rdmai_cl_submit(job, stream);
}
