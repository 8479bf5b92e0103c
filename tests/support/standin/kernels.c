/* The library's kernels, compiled as C. */
#include "engine.h"

#include "lib/device/module.inc"

const struct kernel kernels[] = {
#include "tests/support/standin/kernel_list.h"
    {NULL, NULL}};
