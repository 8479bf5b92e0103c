"""Arrays that every process can compute for every other, and checks that several tests share."""

import contextlib

import numpy as np
import pytest

import rdma4py

RECORD = np.dtype([("id", "i2"), ("x", "f4", (2,)), ("name", "U2"), ("inner", [("flag", "u1")])])

INTEGERS = ["i1", "i2", "i4", "i8", "q", "u1", "u2", "u4", "u8", "Q"]
NUMBERS = [*INTEGERS, "f4", "f8", "c8", "c16"]
DTYPES = [*NUMBERS, "?", "f2", "g", "G", "M8[s]", "m8[ns]", "S3", "U5", "V7", RECORD]

UFUNCS = {
    "sum": np.add,
    "product": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}

_OPS = {"i": [*UFUNCS], "u": [*UFUNCS], "b": [*UFUNCS][1:], "f": [*UFUNCS][:4], "c": [*UFUNCS][:2]}
ARITHMETIC = [(dtype, op) for dtype in [*NUMBERS, "?"] for op in _OPS[np.dtype(dtype).kind]]


def sample(seed, shape, dtype="f8"):
    """Small whole numbers, on which arithmetic is exact in any order, or text made of them."""
    dtype = np.dtype(dtype)
    numbers = np.random.default_rng(seed).integers(-9, 10, shape)
    if dtype.names:
        records = np.zeros(shape, dtype)
        for k, name in enumerate(dtype.names):
            records[name] = sample(seed + k, records[name].shape, dtype[name].base)
        return records
    if dtype.kind == "V":
        return numbers.astype(f"S{dtype.itemsize}").view(dtype)
    if dtype.kind == "c":
        numbers = numbers + 1j * (numbers % 3)
    return np.asarray(numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)


def shared(ctx, values, order="C"):
    """A copy of `values` in an array from zeros()."""
    array = ctx.zeros(values.shape, values.dtype, order)
    array[...] = values
    return array


def check_same(found, expected, note=""):
    __tracebackhide__ = True
    expected = np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), note
    assert np.array_equal(found, expected), note


@contextlib.contextmanager
def refused(cause, status=rdma4py.Status.ARGUMENT):
    with pytest.raises(rdma4py.Error, match=cause) as caught:
        yield
    assert caught.value.status is status
