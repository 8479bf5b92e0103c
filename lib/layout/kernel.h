/* The dialect in which a device kernel is written once, and compiled as C, CUDA, HIP and OpenCL.
 *
 * To add a kernel:
 *
 * 1. Write it in a header of this folder, with the structs that it shares with the host. Give those
 *    members of fixed width, and no pointers.
 *
 *        KERNEL(double_all)
 *        {
 *            FOR_EACH (i, VALUE(0))
 *                *(GLOBAL uint32_t *)AT(0, 4 * i, 4) *= 2;
 *        }
 *
 * 2. Add the header to `kernel_sources` in Makefile.inc, after those that it includes. The build
 *    joins that list into one module, and drops the quoted includes.
 * 3. On the host, get the kernel by name with rdmai_kernel_find, and pass its values and buffers to
 *    rdmai_kernel_launch (device/device.h). A kernel can fail to load, so keep a way without it.
 * 4. Test it without a GPU. The stand-in drivers in tests/ run every kernel of the module as C, and
 *    check each access.
 *
 * KERNEL(name)             defines a kernel. It must start its line.
 * VALUE(i)                 is the call's ith number.
 * AT(buffer, offset, size) points to `size` bytes, at least 1, at a signed offset from a buffer of
 *                          the call. OpenCL has no other way to make a pointer.
 * FOR_EACH (i, count)      shares the indices below `count` among the threads.
 * GLOBAL                   qualifies every pointer to a buffer's bytes.
 * KERNEL_HELPER            starts a function that kernels and the host's loops can call. VALUE, AT
 *                          and FOR_EACH work only in a kernel's own body.
 * UNFUSED                  qualifies a product that must be rounded before it is added.
 * IS_UNORDERED(a, b)       says whether either real is a NaN. It does not trap on a quiet one.
 * ATOMIC_ADD(word, value)  adds to an int64_t of a buffer, which other threads may add to as well.
 * UNROLL_FULLY             stands before a loop of a fixed count whose arrays must be registers.
 * KERNEL_DOUBLES           is 0 on a device that has no `double`.
 * KERNEL_ATOMICS           is 0 on a device that has no ATOMIC_ADD.
 *
 * Write what is both C99 and C++, with no library calls, shared memory or barriers, and with every
 * access aligned to its type. kernel_bytes.h moves the caller's bytes, at any alignment. */
#ifndef RDMAI_LAYOUT_KERNEL_H
#define RDMAI_LAYOUT_KERNEL_H

#if defined(__OPENCL_VERSION__) || defined(__CUDACC__) || defined(__CUDA__) || defined(__HIP__)
/* These are macros, because a compiler may have its own, different typedefs for some of them. */
#define uint8_t unsigned char
#define uint16_t unsigned short
#define uint32_t unsigned int
#define uint64_t unsigned long
#define int8_t signed char
#define int16_t short
#define int32_t int
#define int64_t long
#define IS_UNORDERED(a, b) ((a) != (a) || (b) != (b))
#else
#include <stdint.h>
#define IS_UNORDERED(a, b) __builtin_expect(__builtin_isunordered(a, b), 0)
#endif

/* With OpenCL's handles, a call stays within the 1024 bytes that every device takes. */
#define KERNEL_VALUES 8
#define KERNEL_BUFFERS 48

/* A kernel's one parameter. In OpenCL, `buffer` holds offsets, and each buffer's handle follows as
 * a parameter of its own. */
struct kernel_arguments {
    uint64_t value[KERNEL_VALUES];
    uint64_t buffer[KERNEL_BUFFERS];
};

#define VALUE(i) (arguments.value[i])
#define FOR_EACH(i, count) for (uint64_t i = THREAD; (i) < (count); (i) += THREADS)

#if defined(__OPENCL_VERSION__)

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define KERNEL_DOUBLES 1
#else
#define KERNEL_DOUBLES 0
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define KERNEL_ATOMICS 1
#else
#define KERNEL_ATOMICS 0
#endif

/* Applies X to (0, 0) up to (5, 7): each buffer's number in octal. */
#define EIGHT_BUFFERS(X, a) X(a, 0) X(a, 1) X(a, 2) X(a, 3) X(a, 4) X(a, 5) X(a, 6) X(a, 7)
#define SIXTEEN_BUFFERS(X, a, b) EIGHT_BUFFERS(X, a) EIGHT_BUFFERS(X, b)
#define ALL_BUFFERS(X) SIXTEEN_BUFFERS(X, 0, 1) SIXTEEN_BUFFERS(X, 2, 3) SIXTEEN_BUFFERS(X, 4, 5)
#define BUFFER_PARAMETER(a, b) , __global char *buffer##a##b
#define BUFFER_ARGUMENT(a, b) , buffer##a##b
#define BUFFER_CASE(a, b)                                                                          \
    case 0##a##b:                                                                                  \
        return buffer##a##b;

static inline __global char *pick_buffer(uint32_t index ALL_BUFFERS(BUFFER_PARAMETER))
{
    switch (index) {
        ALL_BUFFERS(BUFFER_CASE)
    }
    return 0;
}

#define GLOBAL __global
#define UNFUSED
#define UNROLL_FULLY _Pragma("unroll")
#define ATOMIC_ADD(word, value) atom_add(word, value)
#define KERNEL_HELPER static inline
#define KERNEL(name)                                                                               \
    __kernel void name(const struct kernel_arguments arguments ALL_BUFFERS(BUFFER_PARAMETER))
#define AT(index, offset, size)                                                                    \
    (pick_buffer(index ALL_BUFFERS(BUFFER_ARGUMENT)) +                                             \
     (int64_t)(arguments.buffer[index] + (offset)))
#define THREAD ((uint64_t)get_global_id(0))
#define THREADS ((uint64_t)get_global_size(0))

#elif defined(__CUDACC__) || defined(__CUDA__) || defined(__HIP__)

#define KERNEL_DOUBLES 1
#define KERNEL_ATOMICS 1
#define GLOBAL
#define UNFUSED /* the module is compiled with fusing turned off */
#define UNROLL_FULLY _Pragma("unroll")
#define KERNEL_HELPER static inline __attribute__((device, always_inline))
#define KERNEL(name)                                                                               \
    extern "C" __attribute__((global)) void name(const struct kernel_arguments arguments)

/* The compiler follows a pointer from global memory into the helpers, if they are inlined. With any
 * other pointer, each access must first find out whether it goes to shared or local memory. */
#ifdef __NVCC__
#define GLOBAL_POINTER(address) __cvta_global_to_generic(address)
#else
#define GLOBAL_POINTER(address) (__attribute__((address_space(1))) char *)(address)
#endif
#define AT(index, offset, size) ((char *)GLOBAL_POINTER(arguments.buffer[index] + (offset)))

#if defined(__CUDA__) && !defined(__CUDACC__) /* clang, without the toolkit's headers */
#define THREAD                                                                                     \
    ((uint64_t)__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() +                    \
     __nvvm_read_ptx_sreg_tid_x())
#define THREADS ((uint64_t)__nvvm_read_ptx_sreg_nctaid_x() * __nvvm_read_ptx_sreg_ntid_x())
#define ATOMIC_ADD(word, value) __nvvm_atom_add_gen_l(word, value)
#else
#define THREAD ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((uint64_t)gridDim.x * blockDim.x)
#define ATOMIC_ADD(word, value) atomicAdd((unsigned long long *)(word), (unsigned long long)(value))
#endif

#else

/* In C, a kernel is a function that is called once for each thread. */
struct kernel_thread {
    uint64_t index;
    uint64_t count;
    char *(*reach)(uint64_t address, uint64_t size); /* where the host finds those bytes */
};

#define KERNEL_DOUBLES 1
#define KERNEL_ATOMICS 1
#define GLOBAL
#define UNFUSED volatile /* whatever flags the library is compiled with */
#define UNROLL_FULLY
#define ATOMIC_ADD(word, value) (*(word) += (value))
#define KERNEL_HELPER static inline __attribute__((always_inline))
#define KERNEL(name)                                                                               \
    static inline void kernel_##name(const struct kernel_arguments arguments,                      \
                                     const struct kernel_thread *thread)
#define AT(index, offset, size) (thread->reach(arguments.buffer[index] + (offset), size))
#define THREAD (thread->index)
#define THREADS (thread->count)

#endif

#endif
