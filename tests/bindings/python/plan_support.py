"""Arrays and checks that the tests of plans share."""

import contextlib

import numpy as np
import pytest

import rdma4py

VIEWS = ["c", "fortran", "padded", "padded fortran", "component", "steps", "flipped", "permuted"]


def numbered(shape, dtype=float):
    """Elements that differ as far as the dtype allows. None is 0."""
    return (np.arange(np.prod(shape, dtype=int)) % 120 + 1).reshape(shape).astype(dtype)


def distinct(shape, dtype=float):
    return np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape).astype(dtype)


def view_in_zeros(kind, shape, dtype=float):
    """A view of this shape, and the larger array of zeros that it is in."""
    ndim = len(shape)
    if kind in ("c", "fortran"):
        whole = np.zeros(shape, dtype, "C" if kind == "c" else "F")
        return whole, whole
    if kind.startswith("padded"):
        whole = np.zeros([n + 3 for n in shape], dtype, "C" if kind == "padded" else "F")
        return whole[(slice(1, -2),) * ndim], whole
    if kind == "component":
        whole = np.zeros((*shape, 3), dtype)
        return whole[..., 1], whole
    if kind == "fortran component":
        whole = np.zeros((3, *shape), dtype, "F")
        return whole[1], whole
    if kind == "steps":
        whole = np.zeros([2 * n + 1 for n in shape], dtype)
        return whole[(slice(1, None, 2),) * ndim], whole
    if kind == "flipped":
        whole = np.zeros(shape, dtype)
        return np.flip(whole, tuple(range(0, ndim, 2))), whole
    assert kind == "permuted"
    whole = np.zeros((*shape[1:], shape[0]), dtype)
    return np.moveaxis(whole, -1, 0), whole


def assert_only_view_is_written(view, whole):
    view[...] = 0
    assert not whole.any()


@contextlib.contextmanager
def refused_by_last(ctx, text):
    """Gives whether this process is to pass the bad argument. The call must fail on all."""
    with pytest.raises(rdma4py.Error, match=text):
        yield ctx.pid == ctx.nprocs - 1


def needs_peers(ctx):
    if ctx.nprocs == 1:
        pytest.skip("one process cannot disagree")
