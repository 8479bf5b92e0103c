/* The library's kernels, compiled as C. */
#include "engine.h"

struct standin_accesses *kernel_accesses;

static void note_access(bool is_store, size_t size)
{
    (is_store ? kernel_accesses->stores : kernel_accesses->loads)[size]++;
}

#define NOTE_ACCESS note_access
#include "lib/device/module.inc"

const struct kernel kernels[] = {
#include "tests/support/standin/kernel_list.h"
    {NULL, NULL}};
