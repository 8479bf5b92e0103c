/* What the files of the HIP face share. */
#ifndef TESTS_STANDIN_HIP_FACE_H
#define TESTS_STANDIN_HIP_FACE_H

#include "engine.h"

#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#pragma GCC visibility pop

#define CALL(kind, work) hip_code(ENTER(kind, work))

/* This thread's device. */
extern _Thread_local int here;

hipError_t hip_code(enum result result);

#endif
