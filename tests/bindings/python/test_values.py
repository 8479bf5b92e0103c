"""Scalars and lists as sources. They arrive as NumPy would assign them, or are refused."""

import numpy as np
import pytest

from rdma4py import Status
from samples import RECORD, check_same, refused

FITTING = {
    "?": [True, 0, 1, [True, False, True], np.True_],
    "i1": [-128, 127, True, range(3), (1, 2, 3), np.int8(5), [np.array(1), np.int64(2), 3]],
    "u1": [0, 255, b"abc"],
    "i4": [-(2**31), 2**31 - 1, Status.PID],
    "u4": [2**32 - 1],
    "i8": [-(2**63), 2**63 - 1, np.array(7), np.longlong(7)],
    "u8": [2**64 - 1, [1, 2**63 + 1, 0]],
    "f2": [0.1, 2048, np.float16(3)],
    "f4": [0.1, 2**24, 2**100, float("inf"), [0.1, 1, True]],
    "f8": [0.1, 2**53, 2**60, [0.5, 10**20, -1], np.float64(2), np.array(2.0)],
    "g": [0.1, 3, np.longdouble(1) / 3],
    "c8": [1, 0.1, 0.1j],
    "c16": [[1, 0.5, 2j], np.complex128(1j)],
    "M8[s]": [np.datetime64(5, "s"), [np.datetime64(k, "s") for k in range(3)]],
    "S3": [b"ab", [b"a", b"", b"abc"], np.bytes_(b"a")],
    "U3": ["", "äb", ["a", "bb", "ccc"], np.str_("a")],
    RECORD: [(1, (0.1, 2), "a", (3,)), [(k, (k, 1), "b", (k,)) for k in range(3)]],
}

UNFITTING = {
    "?": [2, -1, 0.5, "a"],
    "i1": [128, -129, [0, 1, 300], 1.0, 1j, "1", np.int16(1)],
    "u1": [-1, 256],
    "i4": [2**31, -(2**31) - 1, [1, 2.5, 3]],
    "u4": [-1, 2**32],
    "i8": [2**63, -(2**63) - 1, 10**30, [1, 2**63, 1], float("nan"), np.float64(1)],
    "u8": [-1, 2**64, [-1, 2**63, 0]],
    "f2": [70000, 7e4, 2049],
    "f4": [1e300, 2**24 + 1, 2**200, [0.0, 1e39, 0.0], np.float64(1), 1j],
    "f8": [2**53 + 1, [0.5, 2**53 + 1, 0], 10**400, "1.5", [None] * 3, np.float32(1), np.int64(1)],
    "c8": [1e300j],
    "M8[s]": [0, "2020", np.datetime64(5, "ms"), [np.datetime64(5, "ms")] * 3],
    "S3": [b"abcd", "a", 1],
    "U3": ["abcd", ["a", "b", 3], 1],
    RECORD: [(1.5, (0, 0), "a", (3,)), (1, (0, 0), "abc", (3,)), (1, (0, 0), "a", (256,))],
}


def test_values_that_fit_arrive(ctx, right):
    cases = [(dtype, value) for dtype, values in FITTING.items() for value in values]
    memory = ctx.zeros((len(cases), 3 * 32), "u1")
    views = [
        row[: 3 * np.dtype(dtype).itemsize].view(dtype)
        for row, (dtype, _) in zip(memory, cases, strict=True)
    ]
    for view, (_, value) in zip(views, cases, strict=True):
        ctx.put(value, right, view)
    ctx.fence()
    for view, (dtype, value) in zip(views, cases, strict=True):
        expected = np.zeros(3, dtype)
        expected[...] = list(value) if dtype == "u1" and isinstance(value, bytes) else value
        check_same(view, expected, (dtype, value))


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:NumPy will stop allowing")
def test_values_that_would_change_are_refused(ctx, right):
    memory = ctx.zeros(3 * 32, "u1")
    for dtype, values in UNFITTING.items():
        for value in values:
            with refused("src has .*(does not fit|must have dtype|but dst has dtype)"):
                ctx.put(value, right, memory[: 3 * np.dtype(dtype).itemsize].view(dtype))
    ctx.fence()
    assert not memory.any()


def test_a_list_has_the_shape_of_the_destination(ctx, right):
    u = ctx.zeros((2, 2))
    with refused(r"src has shape \(2,\), but dst has shape \(2, 2\)"):
        ctx.put([1, 2], right, u)
    with refused("src is no array of values"):
        ctx.put([[1, 2], [3]], right, u)
    ctx.put([], right, u[0, :0])
    ctx.put([[1, 2], np.array([3.0, 4.0])], right, u)
    ctx.fence()
    assert u.tolist() == [[1, 2], [3, 4]]


def test_without_another_side_values_take_numpy_s_dtype(ctx):
    values = [True, 3, 2**63, 0.5, 1j, "ab", [1, 2.5], [], range(2), np.float32(1), [[1], [2]]]
    results = [ctx.broadcast(value) for value in values]
    for value in [2**64, [-1, 2**63], [0.5, 2**53 + 1], [1, "a"]]:
        with refused("does not fit"):
            ctx.broadcast(value)
    ctx.fence()
    for result, value in zip(results, values, strict=True):
        check_same(result, np.array(value), value)
