/* The library declares the CUDA driver's interface itself. This compiles only if it is right. */
#include <cuda.h>
#include <cudaProfilerTypedefs.h>
#include <cudaTypedefs.h>

#include "device/cuda/cuda_driver.h"

#define SAME(ours, theirs) _Static_assert(__builtin_types_compatible_p(ours, theirs), #theirs);
#define CHECK_CONSTANT(ours, theirs, value) _Static_assert((int)(ours) == (int)(theirs), #theirs);
#define CHECK_ENTRY(entry, name, version, ...)                                                     \
    SAME(CUresult (*)(__VA_ARGS__), PFN_##name##_v##version)
#define CHECK_MEMBER(member)                                                                       \
    _Static_assert(offsetof(struct cuda_box, member) == offsetof(CUDA_MEMCPY2D, member), #member);
#define CHECK_SIDE(side)                                                                           \
    CHECK_MEMBER(side##MemoryType)                                                                 \
    CHECK_MEMBER(side##Host) CHECK_MEMBER(side##Device) CHECK_MEMBER(side##Pitch)

CUDA_CONSTANTS(CHECK_CONSTANT)
CUDA_ENTRIES(CHECK_ENTRY)

SAME(cuda_look_up, PFN_cuGetProcAddress_v11030)
SAME(unsigned, CUresult)
SAME(unsigned, CUpointer_attribute)
SAME(unsigned, CUmemorytype)
SAME(unsigned, CUstreamCaptureStatus)
SAME(unsigned, CUstreamCaptureMode)
SAME(int, CUdevice)
SAME(unsigned long long, CUdeviceptr)

CHECK_SIDE(src)
CHECK_SIDE(dst)
CHECK_MEMBER(WidthInBytes)
CHECK_MEMBER(Height)

_Static_assert(sizeof(struct cuda_box) == sizeof(CUDA_MEMCPY2D), "CUDA_MEMCPY2D");
_Static_assert(sizeof(CUipcMemHandle) == CUDA_HANDLE_SIZE, "CUipcMemHandle");
_Static_assert(sizeof(CUipcEventHandle) == CUDA_HANDLE_SIZE, "CUipcEventHandle");
