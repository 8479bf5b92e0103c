"""Atomics, whose order is that of pids and then of calls."""

import numpy as np

from samples import ARITHMETIC, DTYPES, UFUNCS, check_same, refused, sample, shared


def test_a_counter_gives_tickets_in_order(ctx):
    counter = ctx.zeros(1 if ctx.pid == 0 else 0, "i4")
    tickets = [ctx.fetch_op_at(1, 0, counter, 0) for _ in range(3)]
    assert not any(tickets)
    ctx.fence()
    check_same(np.array(tickets), np.arange(3, dtype="i4") + np.int32(3 * ctx.pid))
    assert counter.tolist() == ([] if ctx.pid else [3 * ctx.nprocs])


def test_every_operation_gives_the_old_value(ctx, left, right):
    cases = [*ARITHMETIC, *((dtype, "copy") for dtype in ["i1", "f4", "c16"])]
    memory = ctx.zeros((len(cases), 16), "u1")
    words = [row.view(dtype)[:1] for row, (dtype, _) in zip(memory, cases, strict=True)]
    olds = []
    for word, (dtype, op) in zip(words, cases, strict=True):
        word[...] = sample(ctx.pid, 1, dtype)
        olds.append(ctx.fetch_op(sample(ctx.pid + 9, 1, dtype)[0], right, word, op))
    ctx.fence()
    for word, old, (dtype, op) in zip(words, olds, cases, strict=True):
        operand = sample(left + 9, 1, dtype)
        expected = operand if op == "copy" else UFUNCS[op](sample(ctx.pid, 1, dtype), operand)
        check_same(word, expected, (dtype, op))
        check_same(old, sample(right, 1, dtype), (dtype, op))


def test_the_lowest_pid_wins_a_claim(ctx):
    owners = shared(ctx, np.full((2, 2), -1))
    given = np.zeros(3, int)
    seen = ctx.compare_swap(-1, ctx.pid + 10, 0, owners[0, 1, ...])
    out = given[1:2]
    assert ctx.compare_swap_at(-1, ctx.pid + 20, 0, owners, 2, out=out) is out
    ctx.compare_swap(5, 6, 0, owners[1, 1:])
    ctx.fence()
    check_same(seen, 10 if ctx.pid else -1)
    assert given.tolist() == [0, 20 if ctx.pid else -1, 0]
    assert owners.tolist() == ([[-1, -1], [-1, -1]] if ctx.pid else [[-1, 10], [20, -1]])


def test_compare_swap_takes_any_dtype_of_up_to_16_bytes(ctx, right):
    dtypes = [dtype for dtype in DTYPES if np.dtype(dtype).itemsize <= 16]
    memory = ctx.zeros((len(dtypes), 16), "u1")
    cases = []
    for row, dtype in zip(memory, dtypes, strict=True):
        word, new = row[: np.dtype(dtype).itemsize].view(dtype), sample(4, 1, dtype)
        cases.append((word, new, ctx.compare_swap(word.copy(), new, right, word)))
    ctx.fence()
    for word, new, old in cases:
        check_same(word, new, new.dtype)
        check_same(old, np.zeros_like(new), new.dtype)
    with refused("size is 20, but must be from 1 to 16"):
        ctx.compare_swap("a", "b", right, ctx.zeros(1, "U5"))


def test_an_atomic_acts_on_one_element(ctx):
    u = ctx.zeros(2)
    with refused("dst has 2 elements, but an atomic acts on one"):
        ctx.fetch_op(1, 0, u)
    with refused("dst has 0 elements"):
        ctx.compare_swap(0, 1, 0, u[:0])
    with refused(r"dst is a scalar.*a\[i, \.\.\.\] is a view"):
        ctx.fetch_op(1, 0, u[0])
