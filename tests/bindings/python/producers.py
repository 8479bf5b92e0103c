"""Arrays that speak only DLPack, as another library's would, made with ctypes."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

CPU, CUDA, CUDA_HOST, METAL, ROCM, CUDA_MANAGED = 1, 2, 3, 8, 10, 13
READ_ONLY, IS_COPIED = 1, 2
CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}

Callback = ctypes.CFUNCTYPE(None, c_void_p)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("manager", c_void_p), ("deleter", Callback))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_int32),
        ("minor", c_int32),
        ("manager", c_void_p),
        ("deleter", Callback),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


def python_call(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_call("PyCapsule_New", ctypes.py_object, c_void_p, c_char_p, Callback)
name_of = python_call("PyCapsule_GetName", c_char_p, c_void_p)
pointer_of = python_call("PyCapsule_GetPointer", c_void_p, c_void_p, c_char_p)
NAMES = {Legacy: b"dltensor", Versioned: b"dltensor_versioned"}

# By address, each tensor whose deleter has not run, and its owner. A second run raises a KeyError,
# which pytest reports.
exported = {}


@Callback
def delete(address):
    del exported[address]


@Callback
def destroy_capsule(capsule):
    if (name := name_of(capsule)) in NAMES.values():
        delete(pointer_of(capsule, name))


def address_of(array):
    return array.__array_interface__["data"][0]


def numbers(values):
    return (c_int64 * len(values))(*values)


def export(owner, like, data, versioned=True, major=1, flags=0, **changes):
    """A capsule for memory at `data` with the layout of the NumPy array `like`."""
    fields = {
        "data": data,
        "device_type": CPU,
        "ndim": like.ndim,
        "code": CODES[like.dtype.kind],
        "bits": 8 * like.itemsize,
        "lanes": 1,
        "shape": numbers(like.shape),
        "strides": numbers([stride // like.itemsize for stride in like.strides]),
    }
    tensor = Tensor(**fields | changes)
    managed = (
        Versioned(major, 0, None, delete, flags, tensor)
        if versioned
        else Legacy(tensor, None, delete)
    )
    exported[ctypes.addressof(managed)] = managed, owner
    return new_capsule(ctypes.addressof(managed), NAMES[type(managed)], destroy_capsule)


class Producer:
    """Exports a NumPy array by DLPack 1. `changes` replace what the capsule would say."""

    def __init__(self, array, device=CPU, **changes):
        self.array, self.device = array, device
        self.changes = {"data": address_of(array), "device_type": device} | changes

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert stream is None
        assert max_version >= (1, 0)
        return export(self.array, self.array, **self.changes)


class LegacyProducer(Producer):
    """One from before max_version."""

    def __dlpack__(self, stream=None):
        assert stream is None
        return export(self.array, self.array, versioned=False, **self.changes)
