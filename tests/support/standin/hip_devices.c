/* The HIP face: errors and devices. HIP starts by itself, and has no contexts. */
#include "hip_face.h"

#include <stdlib.h>

_Thread_local int here;
static _Thread_local hipError_t last_error;

static const hipError_t codes[RESULTS] = {
    [DONE] = hipSuccess,
    [NOT_READY] = hipErrorNotReady,
    [BAD_VALUE] = hipErrorInvalidValue,
    [BAD_DEVICE] = hipErrorInvalidDevice,
    [BAD_CONTEXT] = hipErrorInvalidContext,
    [BAD_HANDLE] = hipErrorInvalidHandle,
    [BAD_IMAGE] = hipErrorInvalidImage,
    [NO_MEMORY] = hipErrorOutOfMemory,
    [NO_INIT] = hipErrorNotInitialized,
    [NO_DEVICES] = hipErrorNoDevice,
    [NOT_FOUND] = hipErrorNotFound,
    [NOT_SUPPORTED] = hipErrorNotSupported,
    [ALREADY_MAPPED] = hipErrorAlreadyMapped,
    [ALREADY_PINNED] = hipErrorHostMemoryAlreadyRegistered,
    [NOT_PINNED] = hipErrorHostMemoryNotRegistered,
    [NO_PEERS] = hipErrorPeerAccessUnsupported,
    [ALREADY_PEERS] = hipErrorPeerAccessAlreadyEnabled,
    [IN_CAPTURE] = hipErrorStreamCaptureUnsupported,
    [JOINS_CAPTURE] = hipErrorStreamCaptureImplicit,
    [FAULTED] = hipErrorIllegalAddress,
    [INJECTED] = hipErrorUnknown,
};

__attribute__((constructor)) static void start_as_hip(void)
{
    engine.starts_itself = true;
}

/* Before HIP 7, the last error is the result of the last call, whatever that was. */
hipError_t hip_code(enum result result)
{
    const bool keeps = hip_major() >= 7 || engine.quirks & STANDIN_KEEPS_ERRORS;
    if (!keeps || (result != DONE && result != NOT_READY))
        last_error = codes[result];
    return codes[result];
}

hipError_t hipPeekAtLastError(void)
{
    (void)ENTER(STANDIN_OTHER, DONE);
    return last_error;
}

hipError_t hipGetLastError(void)
{
    const hipError_t error = hipPeekAtLastError();
    last_error = hipSuccess;
    return error;
}

const char *hipGetErrorString(hipError_t hipError)
{
    enum result result = DONE;
    while (result < INJECTED && codes[result] != hipError)
        result++;
    return result_text(result);
}

hipError_t hipInit(unsigned flags)
{
    return CALL(STANDIN_INIT, flags == 0 ? DONE : misuse(BAD_VALUE, "the flags must be 0"));
}

hipError_t hipGetDeviceCount(int *count)
{
    *count = 0;
    return CALL(STANDIN_INIT, ANSWER(count, engine.devices));
}

hipError_t hipDeviceGet(hipDevice_t *device, int ordinal)
{
    return CALL(STANDIN_OTHER, check_ordinal(ordinal) ?: ANSWER(device, ordinal));
}

hipError_t hipDeviceGetName(char *name, int len, hipDevice_t device)
{
    return CALL(STANDIN_OTHER, device_name(name, len, device));
}

hipError_t hipRuntimeGetVersion(int *runtimeVersion)
{
    return CALL(STANDIN_OTHER, ANSWER(runtimeVersion, hip_major() * 10000000));
}

/* The text is domain:bus:device.function. */
static enum result device_at(int *device, const char *text)
{
    const char *colon = strchr(text, ':');
    for (*device = 0; colon && *device < engine.devices; ++*device) {
        if (pci_bus_of(*device) == strtoul(colon + 1, NULL, 16))
            return DONE;
    }
    return BAD_VALUE;
}

hipError_t hipDeviceGetByPCIBusId(int *device, const char *pciBusId)
{
    return CALL(STANDIN_OTHER, device_at(device, pciBusId));
}

hipError_t hipGetDevice(int *deviceId)
{
    return CALL(STANDIN_OTHER, OF_CONTEXT(ANSWER(deviceId, here)));
}

hipError_t hipSetDevice(int deviceId)
{
    return CALL(STANDIN_OTHER, OF_CONTEXT(check_ordinal(deviceId) ?: ANSWER(&here, deviceId)));
}

hipError_t hipDeviceReset(void)
{
    violation("resetting device %d would destroy what the application has there", here);
}

hipError_t hipDeviceSynchronize(void)
{
    return CALL(STANDIN_SYNC, sync_device(here));
}

hipError_t hipDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    return CALL(STANDIN_OTHER, priority_range(leastPriority, greatestPriority));
}

hipError_t hipDeviceEnablePeerAccess(int peerDeviceId, unsigned flags)
{
    return CALL(STANDIN_OTHER, reach_peer(here, peerDeviceId, flags));
}
