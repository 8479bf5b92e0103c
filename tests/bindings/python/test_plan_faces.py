"""Face plans and line plans."""

import numpy as np
import pytest

import rdma4py
from plan_support import (
    VIEWS,
    assert_only_view_is_written,
    distinct,
    refused_by_last,
    view_in_zeros,
)
from rdma4py import Face


def ring_faces(ctx, left, right, size, dtype=float):
    faces = [Face(left, size, size, 0, 1), Face(right, size, size, 1, 0), Face(None, 1, 1)]
    return ctx.halo_create_faces(faces, dtype)


@pytest.mark.parametrize("dtype", ["i1", "f8", "S3"])
def test_faces_pack_and_unpack_any_views(ctx, left, right, dtype):
    shape = (3, 1, 4, 5)
    whole = distinct((ctx.nprocs, 2, *shape), dtype)
    with ring_faces(ctx, left, right, 60, dtype) as plan:
        for step, kind in enumerate(VIEWS):
            sends = [view_in_zeros(kind, shape, dtype)[0] for _ in range(2)]
            receives = [view_in_zeros(VIEWS[step - i], shape, dtype) for i in range(2)]
            whole = np.roll(whole, 7)
            sends[0][...], sends[1][...] = whole[ctx.pid]
            plan.exchange([*sends, None], (receives[0][0], receives[1][0], None))
            for (view, around), wanted in zip(
                receives, (whole[left, 1], whole[right, 0]), strict=True
            ):
                np.testing.assert_array_equal(view, wanted)
                if dtype != "S3":
                    assert_only_view_is_written(view, around)


def test_a_face_can_be_read_before_the_end(ctx, left, right):
    got = np.zeros((2, 4), int)
    with ring_faces(ctx, left, right, 4, int) as plan:
        sent = np.array(ctx.pid + 1)
        plan.begin([np.broadcast_to(sent, 4)] * 3, [*got, None])
        sent[...] = -1
        while not plan.test_face(0):
            pass
        assert (got[0] == left + 1).all()
        got[0] = 0
        with pytest.raises(rdma4py.Error, match="no face 3"):
            plan.test_face(3)
        plan.end()
    assert got.tolist() == [[0] * 4, [right + 1] * 4]


@pytest.mark.parametrize(
    ("receives", "text"),
    [
        (np.zeros((3, 4)), "must be a list"),
        ([np.zeros(4)] * 2, "has 2 entries"),
        ([np.zeros(4), np.zeros(3), None], r"receives\[1\] has 3 elements"),
        ([np.zeros(4), np.zeros(4, int), None], "dtype int64"),
        ([np.zeros(4), None, None], "no usable array"),
        ([np.zeros(4), np.broadcast_to(0.0, 4), None], "read-only"),
    ],
)
def test_faces_check_their_arrays(ctx, left, right, receives, text):
    sends, got = [np.full(4, 1.0 + ctx.pid)] * 3, np.zeros((3, 4))
    with ring_faces(ctx, left, right, 4) as plan:
        with pytest.raises(rdma4py.Error, match=text):
            plan.exchange(sends, receives)
        plan.exchange(sends, list(got))
    assert got[:, 0].tolist() == [left + 1, right + 1, 0]


@pytest.mark.parametrize(
    ("bad", "text"),
    [
        (Face(99), "the pid of face 0 is 99"),
        (Face(0, -1), "send_size of face 0"),
        (Face(0, 0, 2**61), "receive_size of face 0"),
        (Face(0, 1), "no face there receives"),
    ],
)
def test_a_bad_face_on_one_process_fails_on_all(ctx, bad, text):
    with refused_by_last(ctx, text) as is_last:
        ctx.halo_create_faces([bad] * is_last)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("split", [False, True])
def test_swaps(ctx, periodic, split):
    grid = ctx.grid(ctx.nprocs, periodic=periodic)
    prev, following = grid.neighbour(-1), grid.neighbour(1)
    with ctx.halo_create_line(prev, following, 12) as line:
        for nfields, size in [(1, 12), (3, 4), (2, 0), (0, 5)]:
            whole = distinct((ctx.nprocs, 4, nfields, size))
            u = whole[ctx.pid].copy()
            rows = [row[0] if nfields == 1 else list(row) for row in u]
            if prev is None:
                rows[0] = rows[1] = None
            (line.swap_begin if split else line.swap)(rows[1], rows[2], rows[0], rows[3])
            if split:
                line.end()
            own = whole[ctx.pid]
            np.testing.assert_array_equal(u[0], own[0] if prev is None else whole[prev, 2])
            np.testing.assert_array_equal(
                u[3], own[3] if following is None else whole[following, 1]
            )


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize(
    ("bad", "text"),
    [
        (np.zeros(3), "has 3 elements"),
        ([np.zeros(4)] * 2, "has 2 arrays"),
        (np.zeros(8)[::2], "must be contiguous"),
        (np.zeros(4, int), "dtype int64"),
        (np.frombuffer(bytes(32)), "read-only"),
        (None, "no usable array"),
    ],
)
def test_a_refused_swap_tells_the_neighbours(ctx, left, right, split, bad, text):
    last, sent, got = ctx.nprocs - 1, np.ones(4), np.zeros((2, 4))

    def swap(receive_end):
        (line.swap_begin if split else line.swap)(sent, sent, got[0], receive_end)
        if split:
            line.end()

    with ctx.halo_create_line(left, right, 8) as line:
        if last in (left, ctx.pid, right):
            with pytest.raises(rdma4py.Error, match=text if ctx.pid == last else "was refused"):
                swap(bad if ctx.pid == last else got[1])
            assert not got.any()
        else:
            swap(got[1])
        swap(got[1])
    assert got.all()


def test_a_line_has_its_limits(ctx, left, right):
    with refused_by_last(ctx, "capacity is -1") as is_last:
        ctx.halo_create_line(left, right, -1 if is_last else 1)
    with ctx.halo_create_line(left, right, 3) as line, pytest.raises(rdma4py.Error, match="capac"):
        line.swap(*np.zeros((4, 4)))
