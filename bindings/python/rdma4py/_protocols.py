"""Other libraries' arrays and streams: the buffer protocol, DLPack, __cuda_array_interface__."""

import operator
from typing import Any

import numpy as np

from . import _core
from ._errors import ArgumentTypeError, ArgumentValueError
from ._types import Array, HostArray

# DLPack's device types. Pinned memory is the host's.
_DL_HOST = {1, 3, 11}
_DL_CUDA = {2, 13}
_DL_ROCM = {10}

_DL_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}

# Both protocols name CUDA's NULL stream so, and forbid 0.
_LEGACY_STREAM = 1


def _dlpack_dtype(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if bits * lanes % 8 != 0 or bits * lanes == 0:
        raise ArgumentTypeError(f"the array has elements of {bits * lanes} bits, not whole bytes")
    if code in _DL_KINDS and lanes == 1 and bits <= (128 if code == 5 else 64):
        return np.dtype(f"{_DL_KINDS[code]}{bits // 8}") if (code, bits) != (5, 32) else _CHALF
    # NumPy lacks the type, as with bfloat16. It can still be moved, and equals only itself.
    return np.dtype([(f"dlpack_{code}_{bits}_{lanes}", f"V{bits * lanes // 8}")])


_CHALF = np.dtype([("real", "f2"), ("imag", "f2")])


def _from_dlpack(obj: Array, role: str, stream: int | None) -> HostArray | _core.DeviceArray:
    """The producer makes `stream` wait for its own work on the array."""
    device = int(obj.__dlpack_device__()[0])
    if device in _DL_HOST:
        stream = None
    elif device in _DL_CUDA:
        stream = _LEGACY_STREAM if stream == 0 else stream
    elif device not in _DL_ROCM:
        raise ArgumentTypeError(f"{role} is on DLPack's device type {device}, not CUDA or ROCm")
    try:
        capsule = obj.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = obj.__dlpack__(stream=stream)
    return _core.from_dlpack(capsule, device not in _DL_HOST, _dlpack_dtype)


def _from_interface(
    obj: Array, interface: dict[str, Any], role: str, stream: int | None
) -> _core.DeviceArray:
    """A step without a stream waits for the whole device, and so for the producer's stream too."""
    if interface.get("mask") is not None:
        raise ArgumentTypeError(f"{role} is a masked array; pass its data or its mask")
    theirs = interface.get("stream")
    if theirs == 0:
        raise ArgumentValueError(f"{role} names stream 0, which __cuda_array_interface__ forbids")
    has_other_stream = theirs is not None and theirs != (_LEGACY_STREAM if stream == 0 else stream)
    if has_other_stream and stream is not None:
        _core.wait_for_stream(interface["stream"])
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V" and interface.get("descr"):
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    address, read_only = interface["data"]
    shape, strides = interface["shape"], interface.get("strides")
    return _core.DeviceArray(
        address or 0, dtype, shape, strides, not read_only, obj, has_other_stream
    )


def convert(obj: Array, role: str, stream: int | None) -> HostArray | _core.DeviceArray:
    """Tries the three protocols in turn. The result keeps the memory of `obj` alive."""
    refusal: Exception | None = None
    try:
        # While this view exists, a bytearray cannot be resized, nor an mmap closed.
        view = memoryview(obj)
    except TypeError:
        pass
    except (BufferError, ValueError) as error:
        refusal = error
    else:
        try:
            return np.asarray(view)
        except (ValueError, NotImplementedError, BufferError) as error:
            refusal = error
    if hasattr(obj, "__dlpack__"):
        try:
            return _from_dlpack(obj, role, stream)
        except BufferError as error:
            refusal = error
    interface = getattr(obj, "__cuda_array_interface__", None)
    if interface is not None:
        return _from_interface(obj, interface, role, stream)
    cause = refusal or "it has no buffer protocol, __dlpack__ or __cuda_array_interface__"
    raise ArgumentTypeError(f"{role} is a {type(obj).__name__}, which is no usable array: {cause}")


def stream_number(stream: Any) -> int | None:
    """The vendor's handle of a stream of CuPy, PyTorch, Numba or cuda-python."""
    if stream is None:
        return None
    if hasattr(stream, "__cuda_stream__"):
        return operator.index(stream.__cuda_stream__()[1])
    number = getattr(stream, "ptr", getattr(stream, "cuda_stream", stream))
    if not isinstance(number, int) or number < 0:
        raise ArgumentTypeError(f"stream is {stream!r}, which is no stream and no handle of one")
    return number
