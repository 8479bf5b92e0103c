"""Registered arrays: their shapes, orders and dtypes on different processes, and their release."""

import numpy as np
import pytest

from rdma4py import Status
from samples import RECORD, check_same, refused, sample


@pytest.fixture
def several(ctx):
    if ctx.nprocs == 1:
        pytest.skip("needs two processes")


def test_zeros_is_like_numpy_s(ctx):
    for args in [
        (3,),
        ((),),
        (0, "i1"),
        ((2, 0), bool),
        (np.int8(2), "U"),
        (np.array([2, 3]), RECORD, "F"),
        ([2], ("f4", 3)),
    ]:
        array, model = ctx.zeros(*args), np.zeros(*args)
        check_same(array, model, args)
        assert type(array) is np.ndarray
        for flag in ["C", "F", "W", "A"]:
            assert array.flags[flag] == model.flags[flag], (args, flag)
        ctx.free(array)


@pytest.mark.parametrize("size", [0, 100])
def test_a_released_array_keeps_its_contents_and_is_no_region(ctx, right, size):
    own = np.zeros((size, 2))
    ctx.register_global(own)
    for array, release in [(own, ctx.deregister), (ctx.zeros((size, 2)), ctx.free)]:
        if size:
            ctx.put(1, right, array)
            with refused("queued", Status.BUSY):
                release(array)
        ctx.fence()
        release(array.ravel())
        assert (array == 1).all()
        with refused("not a registered array", Status.UNREGISTERED):
            ctx.put_at(1, right, array, 0)
        with refused("not a registered array", Status.UNREGISTERED):
            release(array)


def test_each_kind_of_array_has_its_own_release(ctx):
    own, allocated = np.zeros(4), ctx.zeros(4)
    ctx.register_global(own)
    with refused("rdma_free"):
        ctx.deregister(allocated)
    with refused("rdma_alloc"):
        ctx.free(own)
    with refused("must be a whole registered array"):
        ctx.free(allocated[1:])
    ctx.deregister(own)
    ctx.free(allocated)


def test_registrations_of_one_array_end_latest_first(ctx, right):
    u = np.zeros(3)
    ctx.register_global(u)
    ctx.register_global(u)
    ctx.register_local(u)
    for step in range(3):
        ctx.put_at(1, right, u, step)
        ctx.fence()
        ctx.deregister(u)
    assert u.all()
    with refused("not a registered array", Status.UNREGISTERED):
        ctx.put_at(1, right, u, 0)
    with refused("no global region", Status.UNREGISTERED):
        ctx.put(1, right, u)


def test_a_local_region_is_local(ctx):
    if ctx.pid == 0:
        u = np.zeros(3)
        ctx.register_local(u)
        with refused("no global region", Status.UNREGISTERED):
            ctx.put(1, 0, u)
        ctx.deregister(u)


def test_an_empty_array_is_freed_beside_its_local_region(ctx):
    u = ctx.zeros(0)
    ctx.register_local(u)
    ctx.free(u)
    ctx.deregister(u)
    with refused("not a registered array", Status.UNREGISTERED):
        ctx.free(u)


def test_a_name_appears_in_messages(ctx):
    u = ctx.zeros(2)
    ctx.set_region_name(u, "pressure")
    with refused("pressure", Status.RANGE):
        ctx.put_at(1, 0, u, 2)
    ctx.set_region_name(u, None)
    with refused("^(?!.*pressure)", Status.RANGE):
        ctx.put_at(1, 0, u, 2)
    for name in [5, "a\0b"]:
        with refused("name must be"):
            ctx.set_region_name(u, name)
    with refused("name", Status.LIMIT):
        ctx.set_region_name(u, "x" * 64)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [1, 4])
def test_the_slowest_axis_may_differ(ctx, left, right, order, width):
    def shape_of(pid):
        return (1 + pid, width) if order == "C" else (width, 1 + pid)

    u = np.zeros(shape_of(ctx.pid), order=order)
    ctx.register_global(u)
    first = np.s_[0, :] if order == "C" else np.s_[:, 0]
    ctx.put(sample(ctx.pid, width), right, u[first])
    ctx.fence()
    expected = np.zeros(u.shape)
    expected[first] = sample(left, width)
    check_same(u, expected)
    ctx.deregister(u)


@pytest.mark.parametrize(
    "make",
    [
        lambda pid: np.zeros((3, 4 + pid)),
        lambda pid: np.zeros((1 + 2 * pid, 5), order="F"),
        lambda pid: np.asfortranarray(np.zeros((1 + 2 * pid, 5))),
    ],
)
def test_a_view_never_names_other_elements_on_the_peer(ctx, several, make):
    u = make(ctx.pid)
    ctx.register_global(u)
    if ctx.pid == 0:
        element = u[-1, 2, ...]
        for call in [ctx.put, ctx.accumulate, ctx.fetch_op]:
            with refused("would name other elements there", Status.RANGE):
                call(1, 1, element)
        with refused("would name other elements there", Status.RANGE):
            ctx.get(1, element)
        ctx.put(1, 1, u[0, :1])
    ctx.fence()
    assert u.sum() == u[0, 0] == (ctx.pid == 1)
    ctx.deregister(u)


def test_an_empty_array_takes_part_with_nothing(ctx, several):
    u = np.zeros((2, 3), "i4") if ctx.pid == 0 else np.empty((0, 0))
    ctx.register_global(u)
    if ctx.pid == 0:
        with refused("pass the end", Status.RANGE):
            ctx.put(1, 1, u)
    ctx.deregister(u)


def test_processes_agree_on_the_dtype_and_the_order(ctx, several):
    odd = ctx.pid == 1
    with refused("float64 on pid 0, but int64 on pid 1", Status.MISMATCH):
        ctx.zeros(3, int if odd else float)
    with refused("type is .* on pid 0, but .* on pid 1", Status.MISMATCH):
        ctx.register_global(np.zeros(3, "i4,f4" if odd else "f4,i4"))
    with refused("order is C on pid 0, but Fortran on pid 1", Status.MISMATCH):
        ctx.register_global(np.zeros((2, 3), order="F" if odd else "C"))
    with refused("rdma_alloc", Status.MISMATCH):
        ctx.zeros(1) if odd else ctx.fence()


def test_equal_dtypes_agree_however_they_are_spelled(ctx):
    spelled_out = {"names": ["f0", "f1"], "formats": ["i1", "q"], "offsets": [0, 8]}
    backwards = {"names": ["a", "b"], "formats": ["i4", "i4"], "offsets": [4, 0]}
    for dtype in [np.dtype("i1,i8", align=True) if ctx.pid else spelled_out, backwards]:
        assert ctx.zeros(2, dtype).dtype == np.dtype(dtype)


@pytest.mark.parametrize(
    ("call", "bad", "cause"),
    [
        ("zeros", (-1,), "shape is -1"),
        ("zeros", ((2, 3.0),), r"shape is \(2, 3.0\)"),
        ("zeros", (None,), "shape is None"),
        ("zeros", (2**61,), "too big"),
        ("zeros", (1, "no such"), "dtype is 'no such'"),
        ("zeros", (1, object), "holds pointers"),
        ("zeros", (1, np.dtype(float).newbyteorder()), "byte order"),
        ("zeros", (1, float, "K"), "order is 'K'"),
        ("register_global", ([1.0],), "list.* no usable array"),
        ("register_global", (np.zeros(4)[::2],), "must be contiguous"),
        ("register_global", (np.broadcast_to(0.0, 1),), "read-only"),
        ("register_global", (np.zeros(1, object),), "holds pointers"),
        ("register_global", (np.zeros(1, np.dtype(float).newbyteorder()),), "byte order"),
        ("free", (None,), "no usable array"),
        ("deregister", (1.0,), "no usable array"),
    ],
)
def test_a_bad_argument_on_one_process_fails_on_all(ctx, call, bad, cause):
    good = {"zeros": 1, "register_global": np.zeros(1)}.get(call)
    if call == "free":
        good = ctx.zeros(1)
    elif call == "deregister":
        ctx.register_global(good := np.zeros(1))
    with refused(cause):
        getattr(ctx, call)(*(bad if ctx.pid == ctx.nprocs - 1 else [good]))
    getattr(ctx, call)(good)
