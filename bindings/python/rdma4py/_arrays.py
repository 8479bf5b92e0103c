"""From any array to a NumPy array, or to a DeviceArray, over the same memory.

The extension takes plain NumPy arrays of numbers itself, and calls this module for all else.
"""

import operator
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _protocols
from ._core import DeviceArray, as_number
from ._errors import ArgumentTypeError, ArgumentValueError
from ._types import Array, HostArray, Values

AnyArray: TypeAlias = HostArray | DeviceArray

# Python's own values have no dtype, and take that of the other side. So does a string from an
# array, which has lost that array's length.
_UNTYPED = (bool, int, float, complex, str, list, tuple, range, np.character)

# The kinds of values that each kind of number takes. Any other dtype takes only its own kind.
_TAKES = {"b": "biu", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


def _is_native(dtype: np.dtype[Any]) -> bool:
    """dtype.isnative overlooks fields that are arrays."""
    base = dtype.base
    return base.isnative and all(_is_native(base[name]) for name in base.names or ())


def check_dtype(dtype: np.dtype[Any], role: str) -> None:
    """Refuses a dtype whose bytes do not mean the same on another process."""
    if dtype.hasobject:
        raise ArgumentTypeError(f"{role} has dtype {dtype}, which holds pointers, not values")
    if not _is_native(dtype):
        raise ArgumentTypeError(
            f"{role} has dtype {dtype}, whose byte order is not this machine's; convert it with "
            "astype(dtype.newbyteorder('='))"
        )


def name_of(dtype: np.dtype[Any]) -> str:
    """Equal dtypes have the same name, which str() does not promise for structured ones."""
    if dtype.subdtype:
        return f"{name_of(dtype.base)} {dtype.shape}"
    if dtype.fields is None:
        return str(dtype)
    fields = (f"{name!a}: {name_of(of[0])} at {of[1]}" for name, of in dtype.fields.items())
    return f"{{{', '.join(fields)}}} of {dtype.itemsize} bytes"


def model_of(shape: Any, dtype: DTypeLike) -> HostArray:
    """A read-only array of this shape and dtype that takes no memory."""
    try:
        element = np.zeros((), dtype)
    except (TypeError, ValueError, SyntaxError) as error:
        raise ArgumentTypeError(f"dtype is {dtype!r}: {error}") from None
    try:
        extents = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
        model = np.broadcast_to(element, extents + element.shape)
    except TypeError as error:
        raise ArgumentTypeError(f"shape is {shape!r}: {error}") from None
    except ValueError as error:
        raise ArgumentValueError(f"shape is {shape!r}: {error}") from None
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


def _cast_records(obj: Values, role: str, dtype: np.dtype[Any]) -> HostArray:
    names = dtype.names or ()
    given = np.array(obj, [(name, object, dtype[name].shape) for name in names])
    result = np.zeros(given.shape, dtype)
    for name in names:
        field = _cast(given[name].tolist(), f"field {name!r} of {role}", dtype[name].base)
        result[name] = field.reshape(result[name].shape)
    return result


def _cast(obj: Values, role: str, dtype: np.dtype[Any] | None) -> HostArray:
    """Converts Python's own values. It may round a float, but changes nothing else."""
    if (number := as_number(obj, dtype)) is not None:
        return number
    if dtype is not None and dtype.names:
        return _cast_records(obj, role, dtype)
    found = np.array(obj)
    kind = found.dtype.kind
    if found.size == 0 or (kind in "biumM" and dtype is None):
        return np.asarray(found, dtype)
    if kind in "biumM" and found.dtype == dtype:
        return found
    given = np.array(obj, object)
    if kind in "fO" and all(isinstance(value, int | np.integer) for value in given.flat):
        # NumPy makes floats or objects of integers for which it finds no common type.
        found, kind = given, "i"
        dtype = np.dtype(np.int64) if dtype is None else dtype
    elif kind == "O" and all(isinstance(value, int | float) for value in given.flat):
        found, kind = given.astype(float), "f"
    dtype = found.dtype if dtype is None else dtype
    if kind not in _TAKES.get(dtype.kind, dtype.kind) or (kind in "mMV" and found.dtype != dtype):
        name = "integers" if kind == "i" else f"values of {found.dtype}"
        raise ArgumentTypeError(f"{role} has {name}, but must have dtype {dtype}")
    with np.errstate(over="raise"):
        result = found.astype(dtype)
    if kind not in "mMV":
        for value in given[result.astype(object) != given]:
            if dtype.kind not in "fc" or isinstance(value, int | np.integer):
                raise ArgumentValueError(f"{role} has {value!r}, which does not fit {dtype}")
    return result


def as_values(
    obj: Values, role: str, dtype: np.dtype[Any] | None = None, stream: int | None = None
) -> AnyArray:
    """as_array that also takes scalars and lists. Python's own values become `dtype`."""
    is_text = dtype is not None and dtype.kind == "S" and isinstance(obj, bytes)
    if isinstance(obj, np.generic) and not isinstance(obj, np.character):
        obj = np.array(obj)
    elif is_text or isinstance(obj, _UNTYPED):
        try:
            obj = _cast(obj, role, dtype)
        except (ArgumentTypeError, ArgumentValueError):
            raise
        except (OverflowError, FloatingPointError):
            wanted = "int64" if dtype is None else dtype
            raise ArgumentValueError(f"{role} has a number that does not fit {wanted}") from None
        except (TypeError, ValueError) as error:
            raise ArgumentValueError(f"{role} is no array of values: {error}") from None
    return as_array(obj, role, stream)


def on_host(array: AnyArray, role: str) -> HostArray:
    if isinstance(array, DeviceArray):
        raise ArgumentValueError(f"{role} is on a device, but must be in host memory")
    return array


def as_integers(obj: Values, role: str, dtype: type[np.integer[Any]] = np.int64) -> HostArray:
    """Integers of any type, as a contiguous host array of `dtype`."""
    wanted = np.dtype(dtype)
    array = on_host(as_values(obj, role), role)
    if array.dtype.kind not in ("iu" if array.size else "iuf"):  # NumPy makes floats of []
        raise ArgumentTypeError(f"{role} has dtype {array.dtype}, but must be integers")
    if array.dtype != wanted and array.size and not np.can_cast(array.dtype, wanted):
        for extreme in (int(array.min()), int(array.max())):
            if not np.iinfo(dtype).min <= extreme <= np.iinfo(dtype).max:
                raise ArgumentValueError(f"{role} has the number {extreme}, which is out of range")
    return array.astype(wanted, order="C", copy=not array.flags.aligned)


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
    holds_a_scalar = shape == () and array.size == 1
    check_like(array, role, array.shape if holds_a_scalar else shape, dtype, "the result")
    if not array.flags.c_contiguous:
        raise ArgumentValueError(f"{role} must be contiguous, in C order")
    return array
