"""Each kind of bad array, in each parameter of each call that takes arrays."""

import numpy as np
import pytest

from rdma4py import Error, ExactSum, Status
from samples import RECORD, refused

# A parameter's letters say what else it refuses than pointers and the other byte order: w for
# read-only memory, d for another dtype, s for another shape, and c for gaps.
PARAMETERS = {
    "put": {"src": "ds", "dst": "wds"},
    "put_copy": {"src": "ds", "dst": "wds"},
    "accumulate": {"src": "ds", "dst": "wds"},
    "get": {"src": "ds", "dst": "wds"},
    "put_at": {"src": "d", "region": "wd"},
    "put_copy_at": {"src": "d", "region": "wd"},
    "accumulate_at": {"src": "d", "region": "wd"},
    "get_at": {"region": "d", "dst": "wd"},
    "fetch_op": {"src": "ds", "dst": "wds", "out": "wds"},
    "fetch_op_at": {"src": "ds", "region": "wd", "out": "wds"},
    "compare_swap": {"expected": "ds", "desired": "ds", "dst": "wds", "out": "wds"},
    "compare_swap_at": {"expected": "ds", "desired": "ds", "region": "wd", "out": "wds"},
    "put_indexed": {"src": "ds", "dst": "wd", "indices": "", "pids": ""},
    "get_indexed": {"src": "d", "dst": "wdsc", "indices": "", "pids": ""},
    "accumulate_indexed": {"src": "ds", "dst": "wd", "indices": "", "pids": ""},
    "fetch_op_indexed": {"src": "ds", "dst": "wd", "indices": "", "pids": "", "out": "wdsc"},
    "send": {"src": ""},
    "allreduce": {"src": "ds", "out": "wdsc"},
    "exscan": {"src": "ds", "out": "wdsc"},
    "broadcast": {"src": "ds", "out": "wdsc"},
    "allgather": {"src": "ds", "out": "wdsc"},
    "allreduce_exact": {"out": "wdsc"},
    "register_local": {"array": "c"},
}


def good_arguments(ctx, call, u):
    """With these the call succeeds, and writes to u, to an argument or to the inbox."""
    size = 1 if call.startswith(("fetch_op", "compare_swap")) and "indexed" not in call else 2
    remote = "region" if call.endswith("_at") else "src" if call.startswith("get") else "dst"
    arguments = {name: np.full(size, 7.0) for name in PARAMETERS[call]}
    if remote in arguments:
        arguments[remote] = u if remote == "region" else u[:size]
    if "indexed" in call:
        arguments |= {"indices": np.array([0, 1]), "pids": np.array([0, 0])}
    elif remote in arguments or call == "send":
        arguments["pid"] = 0
    if remote == "region":
        arguments["offset"] = 0
    if call == "allgather":
        arguments["out"] = np.full((ctx.nprocs, 2), 7.0)
    if call == "allreduce_exact":
        arguments["sums"] = [ExactSum(1), ExactSum(2)]
    return arguments


def bad_arrays(good, letters):
    """Yields arrays like `good`, each with the cause and the kind of its refusal."""
    swapped = good.dtype.newbyteorder()
    yield good.astype(object), "has dtype object, which holds pointers", TypeError
    yield np.zeros(good.shape, "f8,O"), "holds pointers", TypeError
    yield good.view(swapped), "byte order", TypeError
    yield np.zeros(good.shape, [("a", swapped, (2,))]), "byte order", TypeError
    yield {}, "dict.* no usable array", TypeError
    if "w" in letters:
        yield np.broadcast_to(good, good.shape), "is read-only", ValueError
    if "d" in letters:
        yield good.view("i8"), "dtype int64", TypeError
    if "s" in letters:
        yield np.zeros(3), r"shape \((\d+, )?3,?\)|has 3 elements", ValueError
    if "c" in letters:
        yield np.zeros((*good.shape, 2))[..., 0], "must be contiguous", ValueError


@pytest.mark.parametrize("call", PARAMETERS)
def test_bad_arrays_queue_nothing(ctx, call):
    u = ctx.zeros(2)
    arguments = good_arguments(ctx, call, u)
    arrays = [value for value in arguments.values() if isinstance(value, np.ndarray)]
    before = [array.tolist() for array in arrays]
    for name, letters in PARAMETERS[call].items():
        for bad, cause, kind in bad_arrays(arguments[name], letters):
            with pytest.raises(kind, match=cause) as caught:
                getattr(ctx, call)(**arguments | {name: bad})
            assert isinstance(caught.value, Error)
            assert name in str(caught.value) or "the result" in str(caught.value)
    ctx.fence()
    assert [array.tolist() for array in arrays] == before
    assert ctx.inbox() == []
    getattr(ctx, call)(**arguments)
    ctx.fence()


def test_exact_sums_and_the_inbox_refuse_bad_arrays(ctx):
    total, good = ExactSum(), np.ones(2)
    for bad, cause, _ in bad_arrays(good, ""):
        with refused(cause):
            total.add(bad)
        with refused(cause):
            total.dot(good, bad)
        if isinstance(bad, np.ndarray):
            with refused(cause):
                ctx.inbox(bad.dtype)
    with refused(r"y has shape \(3,\), but x has shape \(2,\)"):
        total.dot(good, np.ones(3))
    assert float(total) == 0


def test_shapes_do_not_broadcast(ctx):
    u = ctx.zeros((2, 3))
    for shape in [(3,), (1, 3), (3, 2), (6,), (1,), (0,)]:
        with refused(r"src has shape .*, but dst has shape \(2, 3\)"):
            ctx.put(np.ones(shape), 0, u)
    with refused(r"dst has shape \(\), but src has shape \(2, 3\)"):
        ctx.get(0, u, np.zeros(()))


def test_what_numpy_would_assign_differently_is_refused(ctx):
    u, records = ctx.zeros(4), ctx.zeros(2, RECORD)
    with refused("indexing by a list or a mask makes a copy", Status.UNREGISTERED):
        ctx.put(1, 0, u[[1, 2]])
    with refused("dst is a scalar"):
        ctx.put(1, 0, u[1])
    with refused("dst.* list.* no usable array"):
        ctx.get(0, u, [0.0] * 4)
    with refused("src is a masked array"):
        ctx.put(np.ma.masked_array(u, [0, 1, 0, 0]), 0, u)
    with refused("dst is a view of only some fields"):
        ctx.put(records[["id", "name"]].copy(), 0, records[["id", "name"]])


def test_operations_that_do_not_suit(ctx):
    u = ctx.zeros(16, "u1")
    calls = [
        lambda view, op: ctx.accumulate(view, 0, view, op),
        lambda view, op: ctx.fetch_op(view[:1], 0, view[:1], op),
        lambda view, op: ctx.accumulate_indexed(view[:1], view, [0], op),
        ctx.allreduce,
        ctx.exscan,
    ]
    for call in calls:
        for op in ["add", np.add, 1]:
            with refused("op is .*, but must be 'copy', 'sum'"):
                call(u, op)
        for dtype in ["f2", "g", "M8[s]", "S1", "i4,i4"]:
            with refused("op 'sum' takes"):
                call(u.view(dtype), "sum")
        with refused("bools have no 'sum'"):
            call(u.view(bool), "sum")
        for dtype, op in [("f8", "and"), ("c16", "max")]:
            with refused(f"{op.upper()} is not defined"):
                call(u.view(dtype), op)
    with refused("no reduction"):
        ctx.allreduce(1, "copy")


def test_bad_pids_and_argument_lists(ctx):
    u = ctx.zeros(1)
    for pid in [-1, ctx.nprocs]:
        with refused(f"there is no pid {pid}", Status.PID):
            ctx.put(u, pid, u)
    for pid in [0.0, None, u]:
        with refused("pid must be an integer"):
            ctx.get(pid, u)
    with refused("pid is 4294967296, which is out of range"):
        ctx.put(u, 2**32, u)
    with refused("needs the argument 'dst'"):
        ctx.put(u, 0)
    with refused("at most 3 arguments"):
        ctx.put(u, 0, u, u)
    with refused("has no argument 'dest'"):
        ctx.put(u, 0, dest=u)
    with refused("got the argument 'src' twice"):
        ctx.put(u, 0, u, src=u)
