"""Other libraries' arrays and streams: the buffer protocol, DLPack, __cuda_array_interface__.

A stream is the vendor's handle, where 0 is the NULL stream. None stands for the whole device.
"""

import operator
from typing import Any

import numpy as np

from . import _core
from ._errors import ArgumentTypeError, ArgumentValueError, Error, Status
from ._types import Array, HostArray

# DLPack's device types. Pinned memory is the host's, and managed memory CUDA's.
_DL_HOST = {1, 3, 11}
_DL_CUDA = {2, 13}
_DL_ROCM = {10}

# By DLPack's type code and number of bits. A type that NumPy lacks can still be moved.
_DL_DTYPES: dict[tuple[int, int], np.dtype[Any]] = {
    (code, 8 * size): np.dtype(f"{kind}{size}")
    for code, kind, sizes in [
        (0, "i", (1, 2, 4, 8)),
        (1, "u", (1, 2, 4, 8)),
        (2, "f", (2, 4, 8)),
        (5, "c", (8, 16)),
        (6, "b", (1,)),
    ]
    for size in sizes
}
_DL_DTYPES[4, 16] = np.dtype([("bfloat16", "V2")])

# The protocols' name for CUDA's NULL stream.
_LEGACY_STREAM = 1

# No handle lies in the first page, apart from those of the three default streams.
_HANDLES = range(4096, 2**64)
_DEFAULT_STREAMS = {0: 0, _LEGACY_STREAM: 0, 2: 2}


def _handle(number: Any) -> int:
    handle = operator.index(number)
    if isinstance(number, bool) or (handle not in _HANDLES and handle not in _DEFAULT_STREAMS):
        raise ValueError(f"{number} is not the handle of a stream")
    return _DEFAULT_STREAMS.get(handle, handle)


def stream_number(stream: Any) -> int | None:
    """The handle of a stream of CuPy, PyTorch, Numba or cuda-python."""
    if stream is None:
        return None
    try:
        if not hasattr(stream, "__cuda_stream__"):
            return _handle(getattr(stream, "ptr", getattr(stream, "cuda_stream", stream)))
        version, number = stream.__cuda_stream__()
        if version != 0:
            raise ValueError(f"its __cuda_stream__ has version {version}, not 0")
        return _handle(number)
    except TypeError as error:
        raise ArgumentTypeError(f"stream is {stream!r}, which is no stream: {error}") from None
    except ValueError as error:
        raise ArgumentValueError(f"stream is {stream!r}, but {error}") from None


def _dlpack_dtype(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if lanes == 1 and (code, bits) in _DL_DTYPES:
        return _DL_DTYPES[code, bits]
    if bits * lanes % 8 != 0 or bits * lanes == 0:
        raise ValueError(f"its elements have {bits * lanes} bits, not whole bytes")
    return np.dtype([(f"dlpack_{code}_{bits}_{lanes}", f"V{bits * lanes // 8}")])


def _is_known_writable(obj: Array, address: int) -> bool:
    """A capsule from before DLPack 1 does not say, and JAX gives such for its immutable arrays."""
    try:
        interface = getattr(obj, "__cuda_array_interface__", None)
        return tuple((interface or obj.__array__().__array_interface__)["data"]) == (address, False)
    except Exception:  # Producers raise all kinds for a dtype that these two cannot name.
        return False


def _hold_storage(tensor: Array, on_host: bool) -> object:
    """PyTorch's capsule holds only the tensor, which can be given other memory or be resized."""
    storage = tensor.untyped_storage()
    if on_host and storage.resizable():
        # Once NumPy has seen a storage, PyTorch refuses to move it.
        tensor.new_empty(0).bool().set_(storage).numpy()
    return storage


def _from_dlpack(obj: Array, stream: int | None) -> HostArray | _core.DeviceArray:
    """The producer makes `stream` wait for its own work on the array."""
    device = int(obj.__dlpack_device__()[0])
    if device in _DL_HOST:
        stream = None
    elif device in _DL_CUDA:
        stream = _LEGACY_STREAM if stream == 0 else stream
    elif device not in _DL_ROCM:
        raise ValueError(f"it is on DLPack's device type {device}, not on the host, CUDA or ROCm")
    try:
        capsule = obj.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = obj.__dlpack__(stream=stream)
    owner, where, address, element, shape, steps, writable = _core.take_dlpack(capsule)
    if (where in _DL_HOST) != (device in _DL_HOST):
        raise ValueError(f"it names DLPack's device type {device}, but its capsule names {where}")
    dtype = _dlpack_dtype(*element)
    if writable is None:
        writable = _is_known_writable(obj, address)
    if hasattr(type(obj), "untyped_storage"):
        owner = owner, _hold_storage(obj, device in _DL_HOST)
    if device in _DL_HOST:
        return _core.host_array(address, dtype, shape, steps, writable, owner)
    return _core.DeviceArray(address, dtype, shape, steps, writable, owner, False)


def _interface_dtype(interface: dict[str, Any]) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(interface["typestr"])
    fields = interface.get("descr")
    if dtype.kind != "V" or not fields or not any(field[0] for field in fields):
        return dtype
    record = np.lib.format.descr_to_dtype(fields)
    if record.itemsize != dtype.itemsize:
        raise ValueError(f"its descr has {record.itemsize} bytes, but its typestr {dtype.itemsize}")
    return record


def _from_interface(obj: Array, interface: Any, stream: int | None) -> _core.DeviceArray:
    """A step without a stream waits for the whole device, and so for the producer's stream too."""
    if not isinstance(interface, dict) or not {"shape", "typestr", "data"} <= interface.keys():
        raise TypeError("its __cuda_array_interface__ is no dict with shape, typestr and data")
    if interface.get("mask") is not None:
        raise TypeError("it is a masked array; pass its data or its mask")
    # The protocol forbids stream 0, but Numba gives that for its default_stream().
    theirs = None if interface.get("stream") is None else _handle(interface["stream"])
    # Before version 3 there was no way to name a stream, so the work may be on any.
    has_other_stream = interface.get("version", 0) < 3 if theirs is None else theirs != stream
    address, read_only = interface["data"]
    layout = _interface_dtype(interface), interface["shape"], interface.get("strides")
    array = _core.DeviceArray(address or 0, *layout, not read_only, obj, has_other_stream)
    if has_other_stream and stream is not None:
        _core.wait_for_stream(theirs)
    return array


def _check_resolved(obj: Array) -> None:
    """PyTorch exports a view whose sign or conjugation is only noted as if it had neither."""
    for state in ("conj", "neg"):
        if hasattr(type(obj), f"is_{state}") and getattr(obj, f"is_{state}")():
            raise ValueError(f"its memory holds other values than it shows; use resolve_{state}()")


def _from_any(obj: Array, stream: int | None) -> HostArray | _core.DeviceArray:
    """A protocol that cannot describe this array hands on to the next."""
    refusal: Exception | None = None
    try:
        # While this view exists, a bytearray cannot be resized, nor an mmap closed.
        view = memoryview(obj)
    except TypeError:
        pass
    except (BufferError, ValueError) as error:
        refusal = error
    else:
        return np.asarray(view)
    _check_resolved(obj)
    if hasattr(obj, "__dlpack__"):
        try:
            return _from_dlpack(obj, stream)
        except BufferError as error:
            refusal = error
    interface = getattr(obj, "__cuda_array_interface__", None)
    if interface is not None:
        return _from_interface(obj, interface, stream)
    advice = "; convert it with np.asarray()" if hasattr(obj, "__array__") else ""
    raise refusal or TypeError(
        f"it has no buffer protocol, __dlpack__ or __cuda_array_interface__{advice}"
    )


def convert(obj: Array, role: str, stream: int | None) -> HostArray | _core.DeviceArray:
    """Tries the three protocols in turn. The result keeps the memory of `obj` alive."""
    try:
        return _from_any(obj, stream)
    except MemoryError:
        raise
    except Exception as error:  # Each producer has its own kinds.
        message = f"{role}, of type {type(obj).__name__}, is no usable array: {error}"
        if isinstance(error, Error) and error.status != Status.ARGUMENT:
            raise Error(message, error.status) from None
        raise ArgumentTypeError(message) from error
