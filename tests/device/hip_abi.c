/* The library declares the interfaces of HIP and HSA itself. This compiles only if they are right.
 */
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <hsa/hsa_ext_amd.h>

#include "device/hip/hip_runtime.h"
#include "device/hip/hsa.h"

#define SAME(ours, theirs) _Static_assert(__builtin_types_compatible_p(ours, theirs), #theirs);
#define CHECK_CONSTANT(ours, theirs, value) _Static_assert((int)(ours) == (int)(theirs), #theirs);
#define CHECK_ENTRY(entry, name, result, ...) SAME(result (*)(__VA_ARGS__), __typeof__(&(name)))
#define CHECK_MEMBER(ours, theirs, member)                                                         \
    _Static_assert(offsetof(struct ours, member) == offsetof(theirs, member), #member);

HIP_CONSTANTS(CHECK_CONSTANT)
HSA_CONSTANTS(CHECK_CONSTANT)
HIP_ENTRIES(CHECK_ENTRY)
HIP_EXTRA_ENTRIES(CHECK_ENTRY)
#if HIP_VERSION_MAJOR < 6
HIP_COMPILER_ENTRIES(CHECK_ENTRY)
#endif

SAME(unsigned, hipError_t)
SAME(unsigned, hiprtcResult)
SAME(unsigned, hipMemcpyKind)
SAME(unsigned, hipPointer_attribute)
SAME(unsigned, hipStreamCaptureStatus)
SAME(unsigned, hipStreamCaptureMode)

CHECK_MEMBER(hip_attributes, hipPointerAttribute_t, device)
CHECK_MEMBER(hip_attributes, hipPointerAttribute_t, devicePointer)
CHECK_MEMBER(hip_attributes, hipPointerAttribute_t, hostPointer)
CHECK_MEMBER(hip_attributes, hipPointerAttribute_t, isManaged)
CHECK_MEMBER(hip_location, hipMemLocation, type)
CHECK_MEMBER(hip_location, hipMemLocation, id)
CHECK_MEMBER(hsa_pointer, hsa_amd_pointer_info_t, type)
CHECK_MEMBER(hsa_pointer, hsa_amd_pointer_info_t, agentBaseAddress)
CHECK_MEMBER(hsa_pointer, hsa_amd_pointer_info_t, sizeInBytes)
CHECK_MEMBER(hsa_pointer, hsa_amd_pointer_info_t, agentOwner)

_Static_assert(sizeof(struct hip_attributes) == sizeof(hipPointerAttribute_t), "its attributes");
_Static_assert(sizeof(hipIpcMemHandle_t) == HIP_HANDLE_SIZE, "hipIpcMemHandle_t");
_Static_assert(sizeof(struct hsa_owner) == sizeof(hsa_agent_t), "hsa_agent_t");
