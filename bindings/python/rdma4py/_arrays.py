"""From any array to a NumPy array, or to a DeviceArray, over the same memory.

The extension takes plain NumPy arrays of numbers itself, and calls this module for all else.
"""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _protocols
from ._core import DeviceArray
from ._errors import ArgumentTypeError, ArgumentValueError
from ._types import Array, HostArray, Values

AnyArray: TypeAlias = HostArray | DeviceArray

# Python's own values have no dtype, and take that of the other side.
_UNTYPED = (bool, int, float, complex, str, list, tuple, range)

# A number of one kind may become one of a later kind.
_NUMBER_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def check_dtype(dtype: np.dtype[Any], role: str) -> None:
    """Refuses a dtype whose bytes do not mean the same on another process."""
    if dtype.hasobject:
        raise ArgumentTypeError(f"{role} has dtype {dtype}, which holds pointers, not values")
    if not dtype.isnative:
        raise ArgumentTypeError(
            f"{role} has dtype {dtype}, whose byte order is not this machine's; convert it with "
            "astype(dtype.newbyteorder('='))"
        )


def model_of(shape: Any, dtype: DTypeLike) -> HostArray:
    """A read-only array of this shape and dtype that takes no memory."""
    try:
        element = np.zeros((), dtype)
        extents = np.broadcast_shapes(shape) if np.ndim(shape) == 0 else tuple(shape)
        model = np.broadcast_to(element, extents + element.shape)
    except TypeError as error:
        raise ArgumentTypeError(str(error)) from None
    except ValueError as error:
        raise ArgumentValueError(f"shape is {shape}: {error}") from None
    check_dtype(model.dtype, "the array")
    return model


def _check_fields(array: HostArray, role: str) -> None:
    """A view such as a[["x", "z"]] spans whole elements, so a transfer would write "y" too."""
    whole = array.base
    if (
        isinstance(whole, np.ndarray)
        and whole.itemsize == array.itemsize
        and set(array.dtype.names or ()) < set(whole.dtype.names or ())
    ):
        raise ArgumentValueError(
            f"{role} is a view of only some fields; pass all of them, or one at a time"
        )


def _convert(obj: Array, role: str, stream: int | None) -> AnyArray:
    if isinstance(obj, DeviceArray):
        return obj
    if isinstance(obj, np.ndarray):
        # NumPy imports numpy.ma only on demand, and that is slow.
        if "numpy.ma" in sys.modules and isinstance(obj, np.ma.MaskedArray):
            raise ArgumentTypeError(f"{role} is a masked array; pass its data or its mask")
        return np.asarray(obj)
    if isinstance(obj, np.generic):
        raise ArgumentTypeError(
            f"{role} is a scalar, not an array; a[i] is a copy, and a[i, ...] is a view"
        )
    return _protocols.convert(obj, role, stream)


def as_array(obj: Array, role: str, stream: int | None = None) -> AnyArray:
    """The memory of `obj`, which is the argument called `role`, for use on `stream`."""
    array = _convert(obj, role, stream)
    check_dtype(array.dtype, role)
    if array.dtype.names and isinstance(array, np.ndarray):
        _check_fields(array, role)
    return array


def as_writable(obj: Array, role: str, stream: int | None = None) -> AnyArray:
    array = as_array(obj, role, stream)
    if not array.flags.writeable:
        raise ArgumentValueError(f"{role} is read-only")
    return array


def _cast(obj: Values, role: str, dtype: np.dtype[Any]) -> HostArray:
    """Converts Python's own values, unless that would cut off a fraction, digits or letters."""
    if dtype.names:
        return np.array(obj, dtype)
    found = np.array(obj)
    if found.size == 0:
        return found.astype(dtype)
    if dtype.kind in "iu" and found.dtype.kind in "fO":
        # NumPy makes floats or objects of integers that no one of its types holds together.
        exact = np.array(obj, object)
        if all(isinstance(number, int | np.integer) for number in exact.flat):
            found = exact
    if dtype.kind in "iu" and found.dtype.kind in "iuO":
        if int(found.min()) < np.iinfo(dtype).min or int(found.max()) > np.iinfo(dtype).max:
            raise ArgumentValueError(f"{role} has a number that does not fit {dtype}")
        suits = found.dtype.kind != "O" or all(isinstance(n, int | np.integer) for n in found.flat)
    elif dtype.kind in _NUMBER_KINDS and found.dtype.kind in _NUMBER_KINDS:
        suits = _NUMBER_KINDS[found.dtype.kind] <= _NUMBER_KINDS[dtype.kind]
    else:
        suits = found.dtype.kind == dtype.kind and np.can_cast(found.dtype, dtype)
    if not suits:
        raise ArgumentTypeError(f"{role} has values of {found.dtype}, which are no {dtype}")
    return found.astype(dtype, copy=False)


def as_values(
    obj: Values, role: str, dtype: np.dtype[Any] | None = None, stream: int | None = None
) -> AnyArray:
    """as_array that also takes scalars and lists. Python's own numbers become `dtype`."""
    if isinstance(obj, np.generic):
        obj = np.array(obj)
    elif isinstance(obj, _UNTYPED):
        try:
            obj = np.array(obj) if dtype is None else _cast(obj, role, dtype)
        except (ArgumentTypeError, ArgumentValueError):
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentValueError(f"{role} is no array of values: {error}") from None
    return as_array(obj, role, stream)


def on_host(array: AnyArray, role: str) -> HostArray:
    if isinstance(array, DeviceArray):
        raise ArgumentValueError(f"{role} is on a device, but must be in host memory")
    return array


def as_integers(obj: Values, role: str, dtype: type[np.integer[Any]] = np.int64) -> HostArray:
    """Integers of any type, as a contiguous host array of `dtype`."""
    wanted = np.dtype(dtype)
    array = on_host(as_values(obj, role, wanted), role)
    if array.dtype.kind not in "iu":
        raise ArgumentTypeError(f"{role} has dtype {array.dtype}, but must be integers")
    if array.dtype != wanted and array.size and not np.can_cast(array.dtype, wanted):
        for extreme in (int(array.min()), int(array.max())):
            if not np.iinfo(dtype).min <= extreme <= np.iinfo(dtype).max:
                raise ArgumentValueError(f"{role} has the number {extreme}, which is out of range")
    return np.require(array, wanted, ["C", "A"])


def check_like(
    array: AnyArray, role: str, shape: tuple[int, ...], dtype: np.dtype[Any], other: str
) -> None:
    """`other` names what has that shape and dtype."""
    if array.dtype != dtype:
        raise ArgumentTypeError(f"{role} has dtype {array.dtype}, but {other} has dtype {dtype}")
    if array.shape != shape:
        raise ArgumentValueError(f"{role} has shape {array.shape}, but {other} has shape {shape}")


def result_array(
    obj: Array | None, role: str, shape: tuple[int, ...], dtype: np.dtype[Any], stream: int | None
) -> AnyArray:
    """The contiguous array that a fence is to fill: `obj`, or else a new one."""
    if obj is None:
        return np.zeros(shape, dtype)
    array = as_writable(obj, role, stream)
    check_like(array, role, shape, dtype, "the result")
    if not array.flags.c_contiguous:
        raise ArgumentValueError(f"{role} must be contiguous, in C order")
    return array
