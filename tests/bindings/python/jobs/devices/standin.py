"""A small array library on the stand-in driver that RDMA_DEVICE_LIBRARY names.

Its work is only queued, and under the late schedule runs when somebody waits for it. So a missing
wait reads old values, and the stand-in ends the process if memory is freed too early.
"""

import contextlib
import copy
import ctypes
import os
import weakref
from ctypes import byref, c_long, c_size_t, c_void_p

import numpy as np

import producers

IS_HIP = os.environ["STANDIN_VENDOR"] == "hip"
driver = ctypes.CDLL(os.environ["RDMA_DEVICE_LIBRARY"])

# What queued work will use.
pending = []


def call(cuda, hip, *arguments):
    status = getattr(driver, hip if IS_HIP else cuda)(*arguments)
    assert status == 0


def new_handle(cuda, hip, *arguments):
    handle = c_void_p()
    call(cuda, hip, byref(handle), *arguments)
    return handle


class Counters(ctypes.Structure):
    """struct standin_counters, with room to spare."""

    _fields_ = (("live", c_long * 8), ("rest", c_long * 1000))


def live_streams_and_events():
    count = ctypes.CFUNCTYPE(Counters)(c_void_p.in_dll(driver, "standin_control").value)
    return count().live[3:5]


def use_device(index):
    if IS_HIP:
        call(None, "hipSetDevice", index)
    else:
        call("cuInit", None, 0)
        call("cuCtxSetCurrent", None, new_handle("cuDevicePrimaryCtxRetain", None, index))


def synchronize():
    call("cuCtxSynchronize", "hipDeviceSynchronize")


class Stream:
    """One that is not ordered against the NULL stream, or else that of `number`."""

    def __init__(self, number=None):
        self.handle = c_void_p(number)
        if number is None:
            self.handle = new_handle("cuStreamCreate", "hipStreamCreateWithFlags", 1)
            weakref.finalize(self, call, "cuStreamDestroy_v2", "hipStreamDestroy", self.handle)
        self.number = self.handle.value or 0

    def __cuda_stream__(self):
        return 0, self.number

    def synchronize(self):
        call("cuStreamSynchronize", "hipStreamSynchronize", self.handle)

    def follow(self, other):
        event = new_handle("cuEventCreate", "hipEventCreateWithFlags", 2)
        call("cuEventRecord", "hipEventRecord", event, other.handle)
        call("cuStreamWaitEvent", "hipStreamWaitEvent", self.handle, event, 0)
        call("cuEventDestroy_v2", "hipEventDestroy", event)

    def copy(self, dst, src, size):
        any_direction = [4] * IS_HIP
        sides = c_void_p(dst), c_void_p(src), c_size_t(size)
        call("cuMemcpyAsync", "hipMemcpyAsync", *sides, *any_direction, self.handle)

    def run(self, function):
        """Queues a Python function, which the driver's thread can run only if the GIL is free."""
        pending.append(ctypes.CFUNCTYPE(None)(function))
        if IS_HIP:
            call(None, "hipStreamAddCallback", self.handle, pending[-1], None, 0)
        else:
            call("cuLaunchHostFunc", None, self.handle, pending[-1], None)


use_device(0)
NULL_STREAM = Stream(0)
current = Stream()


@contextlib.contextmanager
def working_on(stream):
    """As `with stream` in CuPy."""
    global current  # noqa: PLW0603
    before, current = current, stream
    try:
        yield stream
    finally:
        current = before


class Memory:
    def __init__(self, size, managed=False):
        self.size = size
        handle = (
            new_handle("cuMemAllocManaged", "hipMallocManaged", c_size_t(size), 1)
            if managed
            else new_handle("cuMemAlloc_v2", "hipMalloc", c_size_t(size))
        )
        self.address = handle.value
        weakref.finalize(self, call, "cuMemFree_v2", "hipFree", handle).atexit = False


class Array:
    """A view of device memory. `like` is the same view of a host array, and gives the layout."""

    def __init__(self, values, managed=False):
        self.like = self.whole = np.array(values)
        self.memory = Memory(max(self.whole.nbytes, 1), managed)
        self.fill(values)

    def view(self, function):
        view = copy.copy(self)
        view.like = function(self.like)
        return view

    def __getitem__(self, key):
        return self.view(lambda like: like[key])

    @property
    def address(self):
        offset = producers.address_of(self.like) - producers.address_of(self.whole)
        return self.memory.address + offset if self.like.size else 0

    def fill(self, values):
        """Queues a write of the whole allocation."""
        source = np.empty_like(self.whole)
        source[...] = values
        pending.append(source)
        current.copy(self.memory.address, producers.address_of(source), source.nbytes)

    def read(self):
        """Waits only for the current stream."""
        current.copy(producers.address_of(self.whole), self.memory.address, self.whole.nbytes)
        current.synchronize()
        return self.like.copy()


class DLPackArray(Array):
    device = producers.ROCM if IS_HIP else producers.CUDA
    versioned = True

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream not in ((1, 2) if IS_HIP else (0,))
        if stream != -1:
            Stream(stream or 0).follow(current)
        return producers.export(
            self.memory, self.like, self.address, self.versioned, device_type=self.device
        )


class InterfaceArray(Array):
    read_only = False

    def stream_entries(self):
        return {"version": 3, "stream": current.number or 1}

    @property
    def __cuda_array_interface__(self):
        host = self.like.__array_interface__
        layout = {key: host[key] for key in ("shape", "strides", "typestr", "descr")}
        return layout | {"data": (self.address, self.read_only)} | self.stream_entries()


class Version2Array(InterfaceArray):
    def stream_entries(self):
        return {"version": 2}


def managed_numpy_array(values):
    """As Numba's managed_array: to Python it is a host array, and to the library it is not."""
    memory = Memory(values.nbytes, managed=True)
    buffer = (ctypes.c_char * values.nbytes).from_address(memory.address)
    buffer.memory = memory
    array = np.frombuffer(buffer, values.dtype)
    array[...] = values
    return array
