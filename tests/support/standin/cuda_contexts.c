/* The CUDA face: errors, devices and contexts. */
#include "cuda_face.h"

#define DEPTH_MAX 16

struct CUctx_st {
    long references;
    int device;
    bool made; /* by the application, and so not primary */
};

static struct CUctx_st contexts[DEVICES_MAX];
static _Thread_local CUcontext stack[DEPTH_MAX]; /* stack[0] is set, and the others are pushed */
static _Thread_local size_t top;

static const CUresult codes[RESULTS] = {
    [DONE] = CUDA_SUCCESS,
    [NOT_READY] = CUDA_ERROR_NOT_READY,
    [BAD_VALUE] = CUDA_ERROR_INVALID_VALUE,
    [BAD_DEVICE] = CUDA_ERROR_INVALID_DEVICE,
    [BAD_CONTEXT] = CUDA_ERROR_INVALID_CONTEXT,
    [BAD_HANDLE] = CUDA_ERROR_INVALID_HANDLE,
    [BAD_IMAGE] = CUDA_ERROR_INVALID_PTX,
    [NO_MEMORY] = CUDA_ERROR_OUT_OF_MEMORY,
    [NO_INIT] = CUDA_ERROR_NOT_INITIALIZED,
    [NO_DEVICES] = CUDA_ERROR_NO_DEVICE,
    [NOT_FOUND] = CUDA_ERROR_NOT_FOUND,
    [NOT_SUPPORTED] = CUDA_ERROR_NOT_SUPPORTED,
    [ALREADY_MAPPED] = CUDA_ERROR_ALREADY_MAPPED,
    [ALREADY_PINNED] = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
    [NOT_PINNED] = CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
    [NO_PEERS] = CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
    [ALREADY_PEERS] = CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
    [IN_CAPTURE] = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
    [JOINS_CAPTURE] = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
    [FAULTED] = CUDA_ERROR_ILLEGAL_ADDRESS,
    [INJECTED] = CUDA_ERROR_UNKNOWN,
};

CUresult cuda_code(enum result result)
{
    made_context = stack[top] && stack[top]->made ? stack[top] : NULL; /* for the next call */
    return codes[result];
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = NULL;
    for (enum result result = DONE; result < RESULTS; result++) {
        if (codes[result] == error)
            *pStr = result_text(result);
    }
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned Flags)
{
    return CALL(STANDIN_INIT, Flags == 0 ? DONE : misuse(BAD_VALUE, "the flags must be 0"));
}

CUresult cuDeviceGetCount(int *count)
{
    return CALL(STANDIN_OTHER, ANSWER(count, engine.devices));
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    return CALL(STANDIN_OTHER, check_ordinal(ordinal) ?: ANSWER(device, ordinal));
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    return CALL(STANDIN_OTHER, device_name(name, len, dev));
}

CUcontext context_of(int device)
{
    return &contexts[device];
}

int device_of_context(CUcontext context)
{
    return context && context->references > 0 ? context->device : NO_DEVICE;
}

int current_device(void)
{
    return device_of_context(stack[top]);
}

static enum result retain(CUcontext *context, int device)
{
    STEP(check_ordinal(device));
    contexts[device].device = device;
    contexts[device].references++;
    note_made(STANDIN_RETAINED);
    return ANSWER(context, &contexts[device]);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    return CALL(STANDIN_INIT, retain(pctx, dev));
}

static enum result release(int device)
{
    STEP(check_ordinal(device));
    if (contexts[device].references == 0)
        return misuse(BAD_CONTEXT, "the context is not retained");
    contexts[device].references--;
    note_gone(STANDIN_RETAINED, !is_application);
    return DONE;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    return CALL(STANDIN_OTHER, release(dev));
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev)
{
    violation("resetting device %d would destroy what the application has there", dev);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned *flags, int *active)
{
    *flags = 0;
    return CALL(STANDIN_OTHER, check_ordinal(dev) ?: ANSWER(active, contexts[dev].references > 0));
}

static enum result push(CUcontext context)
{
    if (device_of_context(context) == NO_DEVICE)
        return misuse(BAD_CONTEXT, "the context is not retained");
    if (top + 1 == DEPTH_MAX)
        violation("contexts are pushed and not popped");
    note_made(STANDIN_PUSHED);
    return ANSWER(&stack[++top], context);
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    return CALL(STANDIN_OTHER, OF_CONTEXT(push(ctx)));
}

static enum result pop(CUcontext *context)
{
    if (top == 0)
        violation("this pops a context that the caller did not push");
    if (context)
        *context = stack[top];
    top--;
    note_gone(STANDIN_PUSHED, !is_application);
    return DONE;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    return CALL(STANDIN_OTHER, OF_CONTEXT(pop(pctx)));
}

/* None is ever reused, so that a stale handle stays invalid. */
static enum result create(CUcontext *context, int device)
{
    static struct CUctx_st made[16];
    static size_t count;
    STEP(check_ordinal(device));
    if (count == COUNT_OF(made))
        return NO_MEMORY;
    made[count] = (struct CUctx_st){.references = 1, .device = device, .made = true};
    *context = &made[count++];
    return push(*context);
}

CUresult cuCtxCreate_v2(CUcontext *pctx, unsigned flags, CUdevice dev)
{
    (void)flags;
    return CALL(STANDIN_INIT, create(pctx, dev));
}

CUresult cuCtxDestroy(CUcontext ctx)
{
    return CALL(STANDIN_OTHER,
                (stack[top] == ctx ? pop(NULL) : DONE) ?: ANSWER(&ctx->references, 0));
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    return CALL(STANDIN_OTHER, OF_CONTEXT(ANSWER(&stack[top], ctx)));
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    return CALL(STANDIN_OTHER, OF_CONTEXT(ANSWER(pctx, stack[top])));
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return CALL(STANDIN_OTHER,
                OF_CONTEXT(need_current(current_device()) ?: ANSWER(device, current_device())));
}

CUresult cuCtxSynchronize(void)
{
    return CALL(STANDIN_SYNC, sync_device(current_device()));
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    return CALL(STANDIN_OTHER,
                need_context(current_device()) ?: priority_range(leastPriority, greatestPriority));
}

CUresult cuProfilerStart(void)
{
    return CALL(STANDIN_OTHER,
                need_context(current_device()) ?: (counters()->profiler_starts++, DONE));
}

CUresult cuProfilerStop(void)
{
    return CALL(STANDIN_OTHER,
                need_context(current_device()) ?: (counters()->profiler_stops++, DONE));
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags)
{
    return CALL(STANDIN_OTHER, reach_peer(current_device(), device_of_context(peerContext), Flags));
}
