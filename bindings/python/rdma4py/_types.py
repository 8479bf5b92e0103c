"""Names for annotations."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

from numpy.typing import NDArray

# Anything with the buffer protocol, DLPack or __cuda_array_interface__. The first has no type
# before Python 3.12.
Array: TypeAlias = Any

# An array, a scalar, or lists of numbers.
Values: TypeAlias = Any

HostArray: TypeAlias = NDArray[Any]
Integers: TypeAlias = Sequence[SupportsIndex] | HostArray
Op: TypeAlias = Literal["copy", "sum", "product", "min", "max", "and", "or", "xor"]
