/* HSA, the runtime below HIP, through which OpenMP allocates on AMD's GPUs. Only it knows the
 * bounds and the owner of such memory. tests/device/hip_abi.c compares these declarations with its
 * own. */
#ifndef RDMAI_DEVICE_HIP_HSA_H
#define RDMAI_DEVICE_HIP_HSA_H

#include "device/backend.h"

/* The first version of the struct. HSA fills in no more than `size` bytes. */
struct hsa_pointer {
    uint32_t size;
    unsigned type;
    void *agentBaseAddress;
    void *hostBaseAddress;
    size_t sizeInBytes;
    void *userData;
    struct hsa_owner {
        uint64_t handle;
    } agentOwner;
};

/* Our name, HSA's, and the value. */
#define HSA_CONSTANTS(X)                                                                           \
    X(HSA_UNKNOWN, HSA_EXT_POINTER_TYPE_UNKNOWN, 0)                                                \
    X(HSA_LOCKED, HSA_EXT_POINTER_TYPE_LOCKED, 2)                                                  \
    X(HSA_NOT_STARTED, HSA_STATUS_ERROR_NOT_INITIALIZED, 0x100b)                                   \
    X(HSA_ASK_VERSION, HSA_SYSTEM_INFO_VERSION_MAJOR, 0)                                           \
    X(HSA_GPU, HSA_DEVICE_TYPE_GPU, 1)                                                             \
    X(HSA_ASK_KIND, HSA_AGENT_INFO_DEVICE, 17)                                                     \
    X(HSA_ASK_PCI_ID, HSA_AMD_AGENT_INFO_BDFID, 0xa006)                                            \
    X(HSA_ASK_PCI_DOMAIN, HSA_AMD_AGENT_INFO_DOMAIN, 0xa00f)

#define HSA_CONSTANT(ours, theirs, value) ours = (value),
enum { HSA_CONSTANTS(HSA_CONSTANT) };

struct hsa_allocation {
    char *base;
    size_t size;
    char pci_address[24]; /* of its GPU, as text */
};

enum hsa_answer { HSA_NO_ANSWER, HSA_ON_HOST, HSA_ON_GPU };

/* `library` is HSA's, or one that depends on it. Starts nothing. */
enum hsa_answer rdmai_hsa_inspect(void *library, const void *address,
                                  struct hsa_allocation *allocation);

/* Gives 0 for success, and HSA_NOT_STARTED until something has started HSA. */
typedef unsigned (*hsa_system_query)(unsigned question, void *answer);

extern const struct backend_base rdmai_hsa;

#endif
