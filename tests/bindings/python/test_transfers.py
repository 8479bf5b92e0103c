"""Puts, gets and accumulates, by view and by offset."""

import numpy as np
import pytest

from rdma4py import Status
from samples import ARITHMETIC, DTYPES, RECORD, UFUNCS, check_same, refused, sample, shared


def test_every_dtype_moves(ctx, left, right):
    cases = []
    for dtype in DTYPES:
        own = sample(ctx.pid, (4, 30), dtype)
        u = shared(ctx, own)
        ctx.put(own[0], right, u[1])
        ctx.put_copy(own[1, ::-2], right, u[2, ::2])
        ctx.accumulate(own[2, 5], right, u[3, :9], op="copy")
        ctx.put_at(own[3, :3], right, u, 117)
        cases.append((dtype, u, ctx.get(left, u.T), ctx.get_at(left, u, 30, own[0].copy())))
    ctx.fence()
    for dtype, u, got, got_at in cases:
        expected, theirs = sample(ctx.pid, (4, 30), dtype), sample(left, (4, 30), dtype)
        expected[1], expected[2, ::2] = theirs[0], theirs[1, ::-2]
        expected[3, :9], expected[3, -3:] = theirs[2, 5], theirs[3, :3]
        check_same(u, expected, dtype)
        check_same(got, theirs.T, dtype)
        check_same(got_at, theirs[1], dtype)


def test_every_operation_accumulates(ctx):
    memory = ctx.zeros((len(ARITHMETIC), 2 * 20 * 16), "u1")
    views = [row.view(dtype)[:40] for row, (dtype, _) in zip(memory, ARITHMETIC, strict=True)]
    for view, (dtype, op) in zip(views, ARITHMETIC, strict=True):
        view[...] = sample(99, 40, dtype)
        for pid in range(ctx.nprocs):
            ctx.accumulate(sample(ctx.pid, 20, dtype), pid, view[::2], op)
    ctx.fence()
    for view, (dtype, op) in zip(views, ARITHMETIC, strict=True):
        expected = sample(99, 40, dtype)
        for pid in range(ctx.nprocs):
            UFUNCS[op](expected[::2], sample(pid, 20, dtype), out=expected[::2])
        check_same(view, expected, (dtype, op))


def test_a_field_of_records_moves_alone(ctx, left, right):
    u = shared(ctx, sample(ctx.pid, 20, RECORD))
    ctx.put(u["x"], right, u["x"])
    ctx.accumulate(1, right, u["id"])
    ctx.fence()
    expected = sample(ctx.pid, 20, RECORD)
    expected["x"] = sample(left, 20, RECORD)["x"]
    expected["id"] += 1
    check_same(u, expected)


@pytest.mark.parametrize("shape", [(), (3,), (1000,)])
def test_put_copy_lets_the_source_change(ctx, left, right, shape):
    u, source = ctx.zeros((2, *(shape or (100,)))), np.full(shape, ctx.pid + 1.0)
    ctx.put_copy(source, right, u[0])
    ctx.put_copy_at(source, right, u, u[0].size)
    source[...] = -1
    ctx.fence()
    assert (u[0] == left + 1).all()
    assert (u[1, : source.size] == left + 1).all()
    assert not u[1, source.size :].any()


def test_get_returns_its_destination_or_a_new_array(ctx, left):
    u = shared(ctx, sample(ctx.pid, (3, 4)))
    given = np.zeros(4)
    assert ctx.get(left, u[1], given) is given
    assert ctx.get(pid=left, dst=given, src=u[2]) is given
    element, nothing = ctx.get(left, u[1, 2, ...]), ctx.get(left, u[:0], dst=None)
    repeated = ctx.get(left, np.broadcast_to(u[0], (5, 4)))
    assert not given.any()
    ctx.fence()
    theirs = sample(left, (3, 4))
    check_same(given, theirs[2])
    check_same(element, theirs[1, 2])
    check_same(nothing, theirs[:0])
    check_same(repeated, np.tile(theirs[0], (5, 1)))


@pytest.mark.parametrize("order", "CF")
def test_offsets_reach_a_longer_array_in_its_order(ctx, left, right, order):
    def shape_of(pid):
        return (pid, 3) if order == "C" else (3, pid)

    def of(pid, seed):
        return sample(seed, shape_of(pid))

    u = shared(ctx, of(ctx.pid, 0), order)
    got = ctx.get_at(left, u, 0, np.zeros(shape_of(left), order=order))
    got_in_c = ctx.get_at(left, u, 0, np.zeros(shape_of(left)))
    ctx.put_at(np.asfortranarray(of(right, 1)), right, u, 0)
    ctx.accumulate_at(of(right, 2), right, u, np.int32(0))
    if right:
        ctx.accumulate_at(100.0, right, u, 1, op="max")
    ctx.fence()
    expected = of(ctx.pid, 1) + of(ctx.pid, 2)
    if ctx.pid:
        expected[np.unravel_index(1, u.shape, order)] = 100
    check_same(u, expected)
    check_same(got, of(left, 0))
    check_same(got_in_c, of(left, 0))


def test_a_transfer_stays_within_the_peer_s_array(ctx):
    u = ctx.zeros(2 * (ctx.nprocs - ctx.pid))
    last = ctx.nprocs - 1
    with refused("pass the end", Status.RANGE):
        ctx.put_at([1.0, 2.0], last, u, 1)
    with refused("pass the end", Status.RANGE):
        ctx.get_at(last, u, 2**60, np.zeros(1))
    with refused("offset is -1"):
        ctx.put_at(1.0, 0, u, -1)
    with refused("offset is .* out of range"):
        ctx.put_at(1.0, 0, u, 2**61)
    if ctx.pid != last:
        with refused("pass the end", Status.RANGE):
            ctx.put(1.0, last, u[2:3])


def test_many_axes_move_unless_too_many_have_gaps(ctx, left, right):
    shape = (2,) * 10
    u = ctx.zeros(shape)
    ctx.put(np.moveaxis(sample(ctx.pid, shape), 0, -1), right, u)
    with refused("gaps along 6 axes at most", Status.LIMIT):
        ctx.put(sample(0, shape).T, right, u)
    ctx.fence()
    check_same(u, np.moveaxis(sample(left, shape), 0, -1))


def test_subclasses_move_as_their_memory(ctx, left, right):
    records = np.zeros(3, RECORD).view(np.recarray)
    ctx.register_global(records)
    ctx.put(sample(ctx.pid, 3, RECORD), right, records)
    ctx.fence()
    assert (records == sample(left, 3, RECORD)).all()
    ctx.deregister(records)
