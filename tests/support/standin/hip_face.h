/* What the files of the HIP face share. */
#ifndef TESTS_STANDIN_HIP_FACE_H
#define TESTS_STANDIN_HIP_FACE_H

#include "engine.h"

#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <hsa/hsa_ext_amd.h>
#pragma GCC visibility pop

#define CALL(kind, work) hip_code(ENTER(kind, work))

/* This thread's device. */
extern _Thread_local int here;

/* HIP's one object for all that it did not allocate itself. */
#define ARENA_START ((void *)0x100)

static inline bool is_in_arena(const struct block *block)
{
    return block ? block->kind == OF_HSA : engine.faults_pages;
}

static inline int hip_major(void)
{
    return engine.hip_major ?: HIP_VERSION_MAJOR;
}

static inline unsigned pci_bus_of(int device)
{
    return 0xc1 + (unsigned)physical_device(device);
}

hipError_t hip_code(enum result result);

#endif
