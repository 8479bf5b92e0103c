#include "device/hip/hsa.h"

#include <stdio.h>

/* Each gives 0 for success. */
struct hsa_calls {
    unsigned (*pointer_info)(const void *, struct hsa_pointer *, void *(*)(size_t), uint32_t *,
                             struct hsa_owner **);
    unsigned (*agent_info)(struct hsa_owner, unsigned, void *);
};

static uint32_t ask(const struct hsa_calls *hsa, struct hsa_owner agent, unsigned question)
{
    uint32_t answer = 0;
    return hsa->agent_info(agent, question, &answer) ? 0 : answer;
}

enum hsa_answer rdmai_hsa_inspect(void *library, const void *address,
                                  struct hsa_allocation *allocation)
{
    struct hsa_calls hsa = {0};
    struct hsa_pointer pointer = {.size = sizeof pointer};
    if (rdmai_bind_symbol(UNHEARD, library, "hsa_amd_pointer_info", &hsa.pointer_info) ||
        rdmai_bind_symbol(UNHEARD, library, "hsa_agent_get_info", &hsa.agent_info) ||
        hsa.pointer_info(address, &pointer, NULL, NULL, NULL))
        return HSA_NO_ANSWER;
    if (pointer.type == HSA_UNKNOWN || pointer.type == HSA_LOCKED ||
        ask(&hsa, pointer.agentOwner, HSA_ASK_KIND) != HSA_GPU)
        return HSA_ON_HOST;
    const uint32_t id = ask(&hsa, pointer.agentOwner, HSA_ASK_PCI_ID);
    allocation->base = pointer.agentBaseAddress;
    allocation->size = pointer.sizeInBytes;
    snprintf(allocation->pci_address, sizeof allocation->pci_address, "%04x:%02x:%02x.%x",
             ask(&hsa, pointer.agentOwner, HSA_ASK_PCI_DOMAIN), id >> 8 & 0xff, id >> 3 & 0x1f,
             id & 7);
    return HSA_ON_GPU;
}

static bool owns(void *library, const void *address)
{
    return rdmai_hsa_inspect(library, address, &(struct hsa_allocation){0}) == HSA_ON_GPU;
}

const struct backend_base rdmai_hsa = {"libhsa-runtime64.so.1", owns};
