/* HSA, below the HIP face. A GPU's agent and its pool both have the device's number for a handle.
 */
#include "hip_face.h"

#define CPU_AGENT DEVICES_MAX
#define CALL_HSA(kind, work) (ENTER(kind, work) == DONE ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR)

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t memory_pool, size_t size,
                                          uint32_t flags, void **ptr)
{
    (void)flags;
    return CALL_HSA(STANDIN_ALLOC, allocate_memory(ptr, size, OF_HSA, (int)memory_pool.handle));
}

hsa_status_t hsa_amd_memory_pool_free(void *ptr)
{
    return CALL_HSA(STANDIN_RELEASE, free_memory(ptr, false));
}

/* Unlike HIP, HSA does not start by itself when it is asked something. */
hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value)
{
    if (attribute != HSA_SYSTEM_INFO_VERSION_MAJOR)
        violation("the stand-in does not know attribute %d", attribute);
    if (!engine.started)
        return HSA_STATUS_ERROR_NOT_INITIALIZED;
    return CALL_HSA(STANDIN_OTHER, ANSWER((uint16_t *)value, 1));
}

/* Later versions of the struct are longer, and the caller may know an earlier one. */
static enum result describe(hsa_amd_pointer_info_t *info, const void *address)
{
    const struct block *block = find_block(address);
    hsa_amd_pointer_info_t whole = {.size = (uint32_t)min_size(info->size, sizeof whole)};
    if (block) {
        whole.type =
            block->kind == REGISTERED ? HSA_EXT_POINTER_TYPE_LOCKED : HSA_EXT_POINTER_TYPE_HSA;
        whole.agentBaseAddress = block->address;
        whole.sizeInBytes = block->size;
        whole.agentOwner.handle =
            block->bytes == block->address ? CPU_AGENT : (uint64_t)block->device;
    }
    memcpy(info, &whole, whole.size);
    return DONE;
}

hsa_status_t hsa_amd_pointer_info(const void *ptr, hsa_amd_pointer_info_t *info,
                                  void *(*alloc)(size_t), uint32_t *num_agents_accessible,
                                  hsa_agent_t **accessible)
{
    (void)alloc, (void)accessible;
    if (!engine.started)
        return HSA_STATUS_ERROR_NOT_INITIALIZED;
    if (num_agents_accessible)
        *num_agents_accessible = 0;
    return CALL_HSA(STANDIN_QUERY, describe(info, ptr));
}

static enum result describe_agent(uint32_t *value, int agent, int attribute)
{
    if (attribute == HSA_AGENT_INFO_DEVICE)
        return ANSWER(value, agent == CPU_AGENT ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    if (attribute != HSA_AMD_AGENT_INFO_BDFID && attribute != HSA_AMD_AGENT_INFO_DOMAIN)
        violation("the stand-in does not know attribute %d", attribute);
    return ANSWER(value, attribute == HSA_AMD_AGENT_INFO_BDFID ? pci_bus_of(agent) << 8 : 0);
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value)
{
    return CALL_HSA(STANDIN_OTHER, describe_agent(value, (int)agent.handle, (int)attribute));
}
