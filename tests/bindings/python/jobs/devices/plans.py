"""Device arrays in plans. Every process of a job of test_devices.py runs this."""

import contextlib
import weakref

import numpy as np
import pytest
import standin
from standin import DLPackArray, InterfaceArray, Stream, Version2Array

import rdma4py
from rdma4py import Box, Face, List

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[DLPackArray, InterfaceArray, Version2Array])
def kind(request):
    return request.param


@pytest.fixture(params=["no stream", "the producer's", "another"])
def stream(request):
    return {"the producer's": standin.current, "another": Stream()}.get(request.param)


def read(array, stream):
    """DLPack has handed the array to the plan's stream. The other protocol leaves it on its own."""
    is_handed_over = stream and isinstance(array, DLPackArray)
    with standin.working_on(stream if is_handed_over else standin.current):
        return array.read().tolist()


def cells(pid):
    """Three cells between two ghosts."""
    return np.array([-1.0, 10 * pid + 1, 10 * pid + 2, 10 * pid + 3, -1.0])


def ring(ctx, like):
    return ctx.halo_create(ctx.grid(3 * ctx.nprocs, periodic=True), like)


def create(ctx, pattern, like, left, right):
    first, total = 3 * ctx.pid, 3 * ctx.nprocs
    if pattern == "grid":
        return ring(ctx, like)
    if pattern == "boxes":
        ghosts = [Box(like[:1], [first - 1]), Box(like[4:], [first + 3])]
        owned = [Box(like[1:4], [first])]
        return ctx.halo_create_boxes(like, sources=owned, targets=ghosts, period=total)
    return ctx.halo_create_lists([List(left, [1], [0], 0, 1), List(right, [3], [4], 1, 0)])


@pytest.mark.parametrize("pattern", ["grid", "boxes", "lists"])
def test_ghosts(ctx, left, right, kind, stream, pattern):
    u = kind(cells(0))
    with create(ctx, pattern, u, left, right) as plan:
        plan.set_stream(stream)
        # From the third exchange on, the host waits for nothing by itself.
        for step in range(4):
            wanted = cells(ctx.pid) + step
            u.fill(wanted)
            wanted[[0, 4]] = cells(left)[3] + step, cells(right)[1] + step
            if step % 2:
                plan.exchange(u)
            else:
                plan.begin(u)
                plan.end()
            assert read(u, stream) == wanted.tolist()


@pytest.mark.parametrize("key", [np.s_[1:, 1:, 0], np.s_[..., 1], np.s_[:, :-1]], ids=str)
def test_ghosts_of_a_view_with_padding(ctx, kind, key):
    values = np.arange(72.0).reshape(6, 6, 2) + 100 * ctx.pid
    whole = kind(values)
    rows, columns = (extent - 2 for extent in values[key].shape[:2])
    grid = ctx.grid((rows * ctx.nprocs, columns), (0, 1), periodic=True)
    before = values.copy()
    with ctx.halo_create(grid, whole[key]) as plan:
        plan.exchange(whole[key])
        plan.exchange(values[key])
    assert whole.read().tolist() == values.tolist() != before.tolist()


def test_a_transpose_between_views(ctx, kind, stream):
    whole = np.arange(24.0).reshape(4, 6)
    rows, columns = ctx.grid(whole.shape, (0, 1)), ctx.grid(whole.shape, (1, 0))
    a = kind(whole[rows.block()].repeat(2, axis=1))[:, ::2]
    b = kind(columns.zeros())[::-1]
    with ctx.halo_create_transpose(rows, columns, like=(a, b)) as plan:
        plan.set_stream(stream)
        plan.exchange(a, b)
        assert read(b, stream) == whole[columns.block()].tolist()


def test_index_and_shared_point_plans(ctx, right, kind, stream):
    with ctx.halo_create_index([ctx.pid], [right]) as plan:
        plan.set_stream(stream)
        plan.exchange(u := kind([ctx.pid + 1.0, 0]))
        assert read(u, stream) == [ctx.pid + 1, right + 1]
    with ctx.halo_create_shared_points([7, 7, 10 + ctx.pid]) as plan:
        plan.set_stream(stream)
        plan.exchange(u := kind([1.0, 2.0, 5.0]))
        assert read(u, stream) == [3 * ctx.nprocs, 3 * ctx.nprocs, 5]


@pytest.mark.parametrize("device", [False, True], ids=["host buffers", "device buffers"])
def test_faces(ctx, left, right, kind, stream, device):
    with ctx.halo_create_faces([Face(right, 5, 0), Face(left, 0, 5)], device=device) as plan:
        plan.set_stream(stream)
        for step in range(3):
            received = kind(np.zeros(5))
            plan.exchange([kind(cells(ctx.pid) + step), None], [None, received])
            assert read(received, stream) == (cells(left) + step).tolist()


def test_a_line(ctx, left, right, kind, stream):
    with ctx.halo_create_line(left, right, 1) as plan:
        plan.set_stream(stream)
        for step in range(3):
            u = kind(cells(ctx.pid) + step)
            plan.swap(u[1:2], u[3:4], u[:1], u[4:])
            assert read(u, stream)[::4] == [cells(left)[3] + step, cells(right)[1] + step]


@pytest.mark.parametrize("end", ["destroy", "set_stream", "drop", "drop in flight"])
def test_temporaries_last_until_the_device_is_done(ctx, kind, stream, end):
    plan, alive = ring(ctx, cells(0)), []
    plan.set_stream(stream)
    for _ in range(5):
        u = kind(cells(ctx.pid))
        alive.append(weakref.ref(u.memory))
        plan.exchange(u)
        del u
        assert not any(memory() for memory in alive[:-1])
    if end == "drop in flight":
        plan.begin(kind(cells(ctx.pid)))
    elif end == "set_stream":
        plan.set_stream(None)
    elif end == "destroy":
        plan.destroy()
    if end.startswith("drop"):
        del plan
        ctx.fence()
    assert alive[-1]() is None
    standin.synchronize()


@pytest.mark.parametrize("wait", ["next exchange", "destroy", "drop"])
def test_a_wait_for_the_device_releases_the_gil(ctx, wait):
    """With the GIL held, the stream's work could not run, and the job would hang."""
    u, ran = DLPackArray(cells(0)), []
    plan = ctx.halo_create_lists([List(ctx.pid, [1], [0])])
    plan.set_stream(standin.current)
    plan.exchange(u)
    standin.current.run(lambda: ran.append(True))
    plan.exchange(u)
    if wait == "next exchange":
        plan.exchange(u)
    elif wait == "destroy":
        plan.destroy()
    else:
        del plan
        ctx.fence()
    assert ran


@pytest.mark.parametrize("end", ["destroy", "drop", "drop in flight", "outlive"])
def test_a_plan_leaks_no_stream(end):
    before = standin.live_streams_and_events()
    with rdma4py.Context() as ctx:
        plan, own = ring(ctx, cells(0)), Stream()
        alive = weakref.ref(own)
        plan.set_stream(own)
        del own
        (plan.begin if end == "drop in flight" else plan.exchange)(DLPackArray(cells(0)))
        if end == "destroy":
            plan.destroy()
        elif end != "outlive":
            plan = None
    del plan
    assert alive() is None
    assert standin.live_streams_and_events() == before


@pytest.mark.parametrize("in_flight", [False, True])
def test_an_exception_lets_go_of_streams_and_arrays(in_flight):
    own, u = Stream(), DLPackArray(cells(0))
    alive = weakref.ref(own), weakref.ref(u.memory)
    with contextlib.suppress(KeyError), rdma4py.Context() as ctx, ring(ctx, u) as plan:
        ctx.set_stream(own)
        plan.set_stream(own)
        (plan.begin if in_flight else plan.exchange)(u)
        del own, u
        raise KeyError
    assert not any(each() for each in alive)


def test_an_array_that_passes_its_allocation(ctx, kind):
    short = kind(np.zeros(4)).view(lambda like: np.lib.stride_tricks.as_strided(like, (5,)))
    with ring(ctx, short) as plan, pytest.raises(rdma4py.Error, match="allocation"):
        plan.exchange(short)
    standin.synchronize()
