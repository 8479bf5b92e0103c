"""List, index and shared-point plans."""

import numpy as np
import pytest

import rdma4py
from plan_support import distinct, needs_peers, refused_by_last, view_in_zeros
from rdma4py import List


def random_lists(ctx, rng, nowned):
    """This process's lists, and for every process the flat global index of each ghost."""
    lists, ghosts = [], [[] for _ in range(ctx.nprocs)]
    for source, target in np.ndindex(ctx.nprocs, ctx.nprocs):
        send = rng.integers(0, nowned, rng.integers(0, 6))
        if source == ctx.pid:
            lists.append(List(target, send=send))
        if target == ctx.pid:
            lists.append(List(source, receive=nowned + len(ghosts[target]) + np.arange(send.size)))
        ghosts[target].extend(source * nowned + send)
    return lists, [np.array(each, int) for each in ghosts]


@pytest.mark.parametrize("kind", ["c", "steps", "flipped"])
def test_lists_are_replaced_and_run_both_ways(ctx, kind):
    rng, whole = np.random.default_rng(3), distinct(5 * ctx.nprocs)
    own = slice(5 * ctx.pid, 5 * ctx.pid + 5)
    with ctx.halo_create_lists(like=view_in_zeros(kind, [2])[0]) as plan:
        for spare in range(4):
            lists, ghosts = random_lists(ctx, rng, 5)
            plan.set_lists(lists)
            x, _ = view_in_zeros(kind, [5 + ghosts[ctx.pid].size + spare])
            x[:5] = whole[own]
            plan.set_op("copy")
            plan.exchange(x)
            np.testing.assert_array_equal(x[5:], [*whole[ghosts[ctx.pid]], *[0] * spare])
            plan.set_op("sum")
            plan.exchange(x)
            total, copies = whole.copy(), np.concatenate(ghosts)
            np.add.at(total, copies, whole[copies])
            np.testing.assert_array_equal(x[:5], total[own])


def test_lists_with_tags_components_and_several_fields(ctx, left, right):
    lists = [List(left, [0], [2], 0, 1), List(right, [1], [3], 1, 0), List(None, [99], [99])]
    with ctx.halo_create_lists(lists[:2], int) as model:
        plan = ctx.halo_create_like(model, 2, ("f4", 3))
    whole = distinct((ctx.nprocs, 2, 4, 3), "f4")
    x = whole[ctx.pid].copy()
    with plan:
        plan.set_lists(lists)
        plan.exchange(*x)
    np.testing.assert_array_equal(x[:, 2], whole[left, :, 1])
    np.testing.assert_array_equal(x[:, 3], whole[right, :, 0])


def test_an_array_must_reach_the_last_position(ctx, left, right):
    with ctx.halo_create_lists([List(right, send=[0]), List(left, receive=[1])]) as plan:
        plan.exchange(np.zeros(2))
        plan.set_lists([List(right, send=[9]), List(left, receive=[1])])
        with pytest.raises(ValueError, match=r"made for \(10,\) or longer"):
            plan.exchange(np.zeros(9))
        with pytest.raises(ValueError, match="has strides"):
            plan.exchange(np.zeros(10)[::-1])


@pytest.mark.parametrize(
    ("bad", "text"),
    [
        ((0, [0]), "not a List"),
        (List(-1), "the pid of list 0 is -1"),
        (List(0, send=[-1]), "negative"),
        (List(0, send=[0.5]), "float64"),
        (List(0, send=[2**62]), "overflows"),
        (List(0, send_tag=2**31), "a tag of list 0"),
        (List(0, send=[0]), "no list there receives"),
    ],
)
def test_bad_lists_on_one_process_fail_on_all(ctx, bad, text):
    with refused_by_last(ctx, text) as is_last:
        ctx.halo_create_lists([bad] * is_last)
    with ctx.halo_create_lists([List(ctx.pid, [0], [2])]) as plan:
        with refused_by_last(ctx, text) as is_last:
            plan.set_lists([bad] * is_last)
        with pytest.raises(ValueError, match="or longer"):
            plan.exchange(np.zeros(2))
        x = distinct(3)
        plan.exchange(x)
    assert x.tolist() == [1, 2, 1]


@pytest.mark.parametrize("components", [(), (3,)])
def test_index_plans_run_both_ways(ctx, components):
    rng, whole = np.random.default_rng(4), distinct((30, *components))
    owned = np.array_split(rng.permutation(30), ctx.nprocs)[ctx.pid]
    ghosts = [rng.integers(0, 30, 7 * pid) for pid in range(1, ctx.nprocs + 1)]
    x = np.concatenate([whole[owned], 0 * whole[ghosts[ctx.pid]]])
    with ctx.halo_create_index(owned, ghosts[ctx.pid], (float, components)) as plan:
        plan.exchange(x)
        np.testing.assert_array_equal(x[owned.size :], whole[ghosts[ctx.pid]])
        plan.set_op("sum")
        plan.exchange(x)
        with pytest.raises(ValueError, match="has shape"):
            plan.exchange(x[:-1])
    np.add.at(whole, np.concatenate(ghosts), whole[np.concatenate(ghosts)])
    np.testing.assert_array_equal(x[: owned.size], whole[owned])


@pytest.mark.parametrize("skip_zero", [False, True])
def test_shared_points(ctx, skip_zero):
    ids = np.random.default_rng(6).integers(0, 9, (ctx.nprocs, 4, 5))
    values, total, most = distinct(ids.shape), np.zeros(9), np.zeros(9)
    np.add.at(total, ids, values)
    np.maximum.at(most, ids, values)
    own, u = ids[ctx.pid], values[ctx.pid]
    is_skipped = (own == 0) & skip_zero
    wide = own.astype("u8") << np.uint64(60)
    with ctx.halo_create_shared_points(wide, skip_zero=skip_zero) as plan:
        sums = u.copy()
        plan.exchange(sums)
        np.testing.assert_array_equal(sums, np.where(is_skipped, u, total[own]))
        with ctx.halo_create_like(plan, dtype="i4") as other:
            largest = u.astype("i4")
            other.set_op("max")
            other.exchange(largest)
        np.testing.assert_array_equal(largest, np.where(is_skipped, u, most[own]))
        with pytest.raises(TypeError, match="not bool"):
            ctx.halo_create_like(plan, dtype=bool)


def test_ids_of_any_array_may_have_all_their_bits(ctx, right):
    x, ghosts = np.array([ctx.pid, -1.0]), memoryview(np.array([2**63 + right], np.uint64))
    with ctx.halo_create_index([2**63 + ctx.pid], ghosts) as plan:
        plan.exchange(x)
    assert x[1] == right


@pytest.mark.parametrize("step", [2, -1])
def test_a_message_has_the_position_in_a_view(ctx, step):
    with pytest.raises(rdma4py.Error, match="position 3 is received twice"):
        ctx.halo_create_lists([List(ctx.pid, [0, 1], [3, 3])], like=np.zeros(8)[::step])


def test_bad_ids_on_one_process_fail_on_all(ctx):
    with refused_by_last(ctx, "must be integers") as is_last:
        ctx.halo_create_index([ctx.pid], np.zeros(1) if is_last else [])
    with refused_by_last(ctx, "99") as is_last:
        ctx.halo_create_index([ctx.pid], [99] * is_last)
    with refused_by_last(ctx, "not float16") as is_last:
        ctx.halo_create_shared_points([1], "f2" if is_last else "f4")
    with ctx.halo_create_index([ctx.pid], []) as plan:
        with refused_by_last(ctx, "nfields is 0") as is_last:
            ctx.halo_create_like(plan, 0 if is_last else 1)
        gone = ctx.halo_create_like(plan)
        gone.destroy()
        with refused_by_last(ctx, "destroyed") as is_last:
            ctx.halo_create_like(gone if is_last else plan)


def test_dtypes_must_agree(ctx):
    needs_peers(ctx)
    dtype = "M8[s]" if ctx.pid else "m8[s]"
    with ctx.halo_create_lists() as model:
        for create in (
            lambda: ctx.halo_create_lists([], dtype),
            lambda: ctx.halo_create_index([], [], dtype),
            lambda: ctx.halo_create_like(model, 1, dtype),
            lambda: ctx.halo_create_faces([], dtype),
            lambda: ctx.halo_create_line(None, None, 0, dtype),
        ):
            with pytest.raises(rdma4py.Error, match=r"timedelta64\[s\] on pid 0") as caught:
                create()
            assert caught.value.status == rdma4py.Status.MISMATCH
