"""Device arrays in a context's calls. Every process of a job of test_devices.py runs this."""

import contextlib
import math
import weakref

import numpy as np
import pytest
import standin
from standin import DLPackArray, InterfaceArray, Stream, Version2Array

import producers
import rdma4py
from rdma4py import Status

pytestmark = pytest.mark.filterwarnings("error")


def assert_same(found, wanted):
    np.testing.assert_array_equal(found, wanted, strict=True)


@contextlib.contextmanager
def registered(ctx, array):
    ctx.register_global(array)
    yield array
    ctx.deregister(array)


@contextlib.contextmanager
def refused(status, text):
    with pytest.raises(rdma4py.Error, match=text) as caught:
        yield
    assert caught.value.status == status


@pytest.fixture(autouse=True)
def _no_stream_is_left(ctx):
    yield
    ctx.set_stream(None)
    standin.synchronize()


@pytest.fixture(params=[DLPackArray, InterfaceArray, Version2Array])
def kind(request):
    return request.param


@pytest.fixture(params=["no stream", "the producer's", "another", "NULL"])
def stream(request, ctx):
    """What the context has, while the arrays' library works on a stream of its own."""
    choices = {"the producer's": standin.current, "another": Stream(), "NULL": standin.NULL_STREAM}
    ctx.set_stream(choices.get(request.param))


every_order = pytest.mark.usefixtures("stream")


@every_order
@pytest.mark.parametrize("count", [1, 100, 40_000])
def test_put_and_get(ctx, left, right, kind, count):
    values = np.arange(count, dtype="f8")
    with registered(ctx, kind(-values)) as u:
        ctx.put(kind(values + ctx.pid), right, u)
        ctx.fence()
        assert_same(u.read(), values + left)
        copy = kind(-values)
        assert ctx.get(right, u, copy) is copy
        on_host = ctx.get(right, u)
        ctx.fence_begin()
        ctx.fence_end()
        assert_same(copy.read(), values + ctx.pid)
        assert_same(on_host, values + ctx.pid)


@every_order
def test_strided_views(ctx, left, right, kind):
    values = np.arange(48, dtype="i4").reshape(6, 8)
    wanted, wanted_copy = -values, 0 * values
    wanted[1:5, ::-3] = (values + left)[::-2, 2:6].T
    wanted[5] = 7
    wanted_copy[:, 3] = -values[0, 1:7]
    with registered(ctx, kind(-values)) as u:
        copy = kind(0 * values)
        ctx.put(kind(values + ctx.pid)[::-2, 2:6].view(np.transpose), right, u[1:5, ::-3])
        ctx.put(7, right, u[5])
        ctx.put(copy[:0], right, u[:0])
        ctx.get(left, u[0, 1:7], copy[:, 3])
        ctx.fence_peers({left, right})
        assert_same(u.read(), wanted)
        assert_same(copy.read(), wanted_copy)


@every_order
def test_accumulates_and_atomics(ctx, left, right, kind):
    with registered(ctx, kind([10, 20, 30, 40, 50, 60])) as u:
        old = kind([0, 0])
        ctx.accumulate(kind([1, 2]), 0, u[:4:2])
        ctx.accumulate_at(kind([70 + ctx.pid]), right, u, 5, "max")
        ctx.fetch_op(kind([5]), right, u[1:2], out=old[:1])
        ctx.compare_swap(kind([40]), kind([ctx.pid]), right, u[3:4], out=old[1:])
        ctx.fence()
        added = ctx.nprocs * (ctx.pid == 0)
        assert u.read().tolist() == [10 + added, 25, 30 + 2 * added, left, 50, 70 + left]
        assert old.read().tolist() == [20, 40]


@every_order
def test_indexed(ctx, right, kind):
    with registered(ctx, kind(np.arange(5.0) + 10 * ctx.pid)) as u:
        found, old = kind(np.zeros(2)), kind(np.zeros(1))
        ctx.get_indexed(u, [4, 0], found, pids=right)
        ctx.put_indexed([-1.0], u, [1], pids=right)
        ctx.accumulate_indexed(0.5, u, [2, 2], pids=right)
        ctx.fetch_op_indexed(2.0, u, [3], pids=right, out=old)
        ctx.fence()
        own = 10 * ctx.pid
        assert found.read().tolist() == [10 * right + 4, 10 * right]
        assert old.read().tolist() == [10 * right + 3]
        assert u.read().tolist() == [own, -1, own + 3, own + 5, own + 4]


@every_order
def test_collectives(ctx, kind):
    rows = np.arange(3.0 * ctx.nprocs).reshape(-1, 3)
    own = rows[ctx.pid]
    total = ctx.allreduce(kind(own), out=kind(-own))
    before = ctx.exscan(kind(own))
    last = kind(own)
    ctx.broadcast(last, ctx.nprocs - 1, out=last)
    everything = ctx.allgather(own, out=kind(-rows))
    ctx.fence()
    assert_same(total.read(), rows.sum(axis=0))
    assert_same(before, rows[: ctx.pid].sum(axis=0))
    assert_same(last.read(), rows[-1])
    assert_same(everything.read(), rows)


@every_order
def test_exact_sums(ctx, kind):
    x = np.array([1e100, 1.5, -1e100, 1e-3] * 10)
    sums = rdma4py.ExactSum(kind(x)), rdma4py.ExactSum(kind(x), kind(np.full(40, 2.0)))
    totals = ctx.allreduce_exact(sums, kind(np.zeros(2)))
    ctx.fence()
    total = math.fsum(np.tile(x, ctx.nprocs))
    assert totals.read().tolist() == [total, 2 * total]


def test_a_region_keeps_its_memory(ctx, kind):
    for register in ctx.register_local, ctx.register_global:
        u = kind(np.zeros(4))
        alive = weakref.ref(u.memory)
        register(u)
        ctx.fence()
        ctx.deregister(u)
        del u
        assert alive() is None
    with rdma4py.Context() as other:
        u = kind(np.zeros(4))
        alive = weakref.ref(u.memory)
        other.register_global(u)
        del u
        other.fence()
        assert alive() is not None
    assert alive() is None


@every_order
def test_the_fence_lets_go_of_temporaries(ctx, kind):
    src, out = kind([1.0]), kind([0.0])
    alive = [weakref.ref(array.memory) for array in (src, out)]
    ctx.allreduce(src, out=out)
    del src, out
    assert all(memory() for memory in alive)
    ctx.fence()
    assert not any(memory() for memory in alive)
    assert not producers.exported


@pytest.mark.parametrize("first", [False, True], ids=["no stream", "a stream"])
@pytest.mark.parametrize("second", [False, True], ids=["to none", "to another"])
def test_the_stream_changes_while_an_array_is_queued(ctx, kind, first, second):
    ctx.set_stream(standin.current if first else None)
    total = ctx.allreduce(kind([1.0]))
    ctx.set_stream(Stream() if second else None)
    ctx.fence()
    assert total.tolist() == [ctx.nprocs]


def test_the_forms_of_a_stream(ctx):
    own = Stream()

    def having(name, value):
        return type("Stream", (), {name: value})()

    forms = [own, own.number, having("ptr", own.number), having("cuda_stream", own.number)]
    for form in forms:
        ctx.set_stream(form)
        with standin.working_on(own), registered(ctx, InterfaceArray([0])) as u:
            u.fill(7)
            found = ctx.get(ctx.pid, u)
            ctx.fence()
        assert found.tolist() == [7]
        ctx.set_stream(None)


@pytest.mark.parametrize("name", [0, 1])
def test_the_names_of_the_null_stream(ctx, name):
    """The protocols say 1. PyTorch's streams and Numba's arrays say 0."""

    class OnNullStream(InterfaceArray):
        def stream_entries(self):
            return {"version": 3, "stream": name}

    ctx.set_stream(Stream())
    with standin.working_on(standin.NULL_STREAM):
        first = ctx.allreduce(OnNullStream([1]))
    ctx.fence()
    ctx.set_stream(name)
    second = ctx.allreduce(DLPackArray([1]))
    ctx.fence()
    assert first.tolist() == second.tolist() == [ctx.nprocs]


def test_the_context_keeps_its_stream_and_leaks_none():
    before = standin.live_streams_and_events()
    with rdma4py.Context() as ctx:
        for _ in range(2):
            own = Stream()
            alive = weakref.ref(own)
            ctx.set_stream(own)
            del own
            ctx.allreduce(InterfaceArray([1]))
            ctx.fence()
            assert alive() is not None
    assert alive() is None
    assert standin.live_streams_and_events() == before


def test_a_stream_of_another_device(ctx):
    ctx.set_stream(standin.current)
    standin.use_device(1)
    try:
        with rdma4py.Context() as other, standin.working_on(Stream()) as own:
            other.set_stream(own)
            total = other.allreduce(DLPackArray([1]))
            other.fence()
        assert total.tolist() == [ctx.nprocs]
    finally:
        standin.use_device(0)


@pytest.mark.parametrize("wait", ["producer", "device", "fence", "first", "change", "removal"])
def test_a_wait_for_the_device_releases_the_gil(ctx, wait):
    """With the GIL held, the stream's work could not run, and the job would hang."""
    if wait != "first":
        ctx.set_stream(Stream() if wait in ("producer", "device") else standin.current)
    ran = []
    standin.current.run(lambda: ran.append(True))
    if wait == "fence":
        ctx.allreduce(DLPackArray([1]))
        ctx.fence()
    elif wait in ("first", "change", "removal"):
        ctx.set_stream(None if wait == "removal" else Stream())
    else:
        ctx.allreduce((InterfaceArray if wait == "producer" else Version2Array)([1]))
    assert ran


def test_a_refusal_of_dlpack_hands_on_to_the_interface(ctx):
    class Records(InterfaceArray, DLPackArray):
        def __dlpack__(self, **options):
            raise BufferError

    values = np.array([(1, 2.5), (3, 4.5)], np.dtype([("n", "i2"), ("x", "f8")], align=True))
    everything = ctx.allgather(Records(values))
    ctx.fence()
    assert everything.tolist() == [values.tolist()] * ctx.nprocs


def test_a_legacy_capsule_is_written_if_the_interface_allows(ctx):
    class Legacy(InterfaceArray, DLPackArray):
        versioned = False

    class Immutable(Legacy):
        """As JAX's."""

        read_only = True

    class Frozen(InterfaceArray):
        read_only = True

    for out in Immutable([0]), Frozen([0]):
        with refused(Status.ARGUMENT, "out is read-only"):
            ctx.allreduce([1], out=out)
        standin.synchronize()
    total = ctx.allreduce(Immutable([1]), out=Legacy([0]))
    ctx.fence()
    assert total.read().tolist() == [ctx.nprocs]


@every_order
def test_managed_memory(ctx):
    class Managed(DLPackArray):
        device = producers.ROCM if standin.IS_HIP else producers.CUDA_MANAGED

    total = ctx.allreduce(Managed([1], managed=True), out=Managed([0], managed=True))
    ctx.fence()
    assert total.read().tolist() == [ctx.nprocs]


def test_a_small_numpy_array_in_managed_memory(ctx, right):
    """The library copies a small host source at once, but reads this one in the fence."""
    u, changed = ctx.zeros(2, int), standin.managed_numpy_array(np.array([2]))
    ctx.put(standin.managed_numpy_array(np.array([1])), right, u[:1])
    ctx.put_copy(changed, right, u[1:])
    changed[0] = -1
    total = ctx.allreduce(standin.managed_numpy_array(np.array([1])))
    ctx.fence()
    ctx.free(u)
    assert u.tolist() == [1, 2]
    assert total.tolist() == [ctx.nprocs]


def test_calls_that_take_only_host_memory(ctx, right, kind):
    with registered(ctx, kind(np.arange(4))) as u:
        for call, text in [
            (lambda: ctx.send(u, right), "device"),
            (lambda: ctx.put_copy(u, right, u), "src is on a device"),
            (lambda: ctx.put_copy_at(u, right, u, 0), "src is on a device"),
            (lambda: ctx.put_indexed(u[:1], u, [0]), "src is on a device"),
            (lambda: ctx.accumulate_indexed(u[:1], u, [0]), "src is on a device"),
            (lambda: ctx.get_indexed(u, u), "indices is on a device"),
            (lambda: ctx.get_indexed(u, [0], pids=u[:1]), "pids is on a device"),
            (lambda: ctx.allreduce(u[::2]), "src must be contiguous"),
            (lambda: rdma4py.ExactSum(u.view(lambda like: like.view("f8")[::2])), "contiguous"),
            (lambda: rdma4py.ExactSum(u.view(lambda like: like.view("f4"))), "float64"),
        ]:
            with refused(Status.ARGUMENT, text):
                call()
        ctx.fence()


@pytest.mark.parametrize(
    ("shape", "strides"), [((8,), (8,)), ((2,), (64,)), ((2,), (-8,)), ((5,), (2**62,))]
)
def test_an_array_that_passes_its_allocation(ctx, right, kind, shape, strides):
    whole, u = kind(np.zeros(4)), ctx.zeros(shape)
    wrong = whole.view(lambda like: np.lib.stride_tricks.as_strided(like, shape, strides))
    calls = [lambda: ctx.put(wrong, right, u), lambda: ctx.get(right, u, wrong)]
    if wrong.like.flags.c_contiguous:
        calls += [
            lambda: ctx.register_global(wrong),
            lambda: ctx.register_local(wrong),
            lambda: ctx.allreduce(wrong),
            lambda: ctx.allreduce(u, out=wrong),
            lambda: ctx.get_indexed(u, range(8), wrong),
            lambda: rdma4py.ExactSum(wrong),
        ]
    for call in calls:
        with pytest.raises(rdma4py.Error, match=r"allocation|2\^48 bytes"):
            call()
    ctx.fence()
    ctx.free(u)
