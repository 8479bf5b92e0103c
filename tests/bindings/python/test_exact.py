"""Exact sums, against math.fsum and fractions."""

import math
from fractions import Fraction

import numpy as np

from rdma4py import ExactSum
from samples import check_same, refused


def wild(seed, shape):
    """Terms of very different sizes, whose plain sum is wrong."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape) * 10.0 ** rng.integers(-30, 30, shape)


def test_any_layout_and_any_narrower_dtype():
    x, y = wild(1, (120, 100)), wild(2, (120, 100))
    unaligned = np.zeros(x.nbytes + 1, "u1")[1:].view("f8").reshape(x.shape)
    unaligned[...] = x
    numbers = np.arange(x.size).reshape(x.shape)
    arrays = [x, np.asfortranarray(x), unaligned, np.broadcast_to(x[0, 0], x.shape)]
    arrays += [x.astype("f4"), (numbers / 7).astype("f2"), numbers, numbers % 3 == 0]
    for k, array in enumerate(arrays):
        for key in [..., np.s_[::-7, ::3], np.s_[:1, :1], np.s_[3, 4, ...], np.s_[:0]]:
            wide = array[key].astype(float)
            assert float(ExactSum(array[key])) == math.fsum(wide.ravel().tolist()), (k, key)
            products = np.ravel(wide * y[key]).tolist()
            assert float(ExactSum(array[key], y[key])) == math.fsum(products), (k, key)


def test_parts_merge_without_rounding():
    x = wild(3, 300)
    total, other = ExactSum(x[:100]), ExactSum()
    other.add(x[100:].tolist())
    other.add(-x.max())
    other.dot([2, 3], [0.5, -1])
    total.merge(other)
    total.merge(total)
    assert float(total) == float(2 * (sum(map(Fraction, x)) - Fraction(x.max()) - 2))


def test_special_values():
    assert float(ExactSum()) == 0
    assert float(ExactSum([10**20, 0.5, -(10**20)])) == 0.5
    assert float(ExactSum([1e308, 1e308, -1e308])) == 1e308
    assert float(ExactSum([1, math.inf])) == math.inf
    assert math.isnan(ExactSum([math.inf, -math.inf]))
    assert repr(ExactSum(np.float32(1), 2.5)) == "<ExactSum 2.5>"


def test_totals_do_not_depend_on_how_processes_share_the_terms(ctx):
    x = wild(4, (3, 1000))
    sums = [ExactSum(row[ctx.pid :: ctx.nprocs]) for row in x]
    given = np.zeros(3)
    one, several, none = map(ctx.allreduce_exact, [sums[0], iter(sums), []])
    assert ctx.allreduce_exact(sums, out=given) is given
    sums[0].add(1e40)
    ctx.fence()
    expected = [math.fsum(row) for row in x]
    check_same(one, expected[0])
    check_same(several, expected)
    check_same(given, expected)
    check_same(none, [])


def test_terms_that_float64_would_change_are_refused(ctx):
    total = ExactSum(1)
    for dtype in ["g", "c8", "M8[s]", "U1"]:
        with refused("x has dtype .*, but an exact sum takes float64"):
            total.add(np.zeros(1, dtype))
    with refused(r"y has an integer beyond 2\*\*53"):
        total.dot([1], np.array([-(2**53) - 1]))
    with refused("does not fit float64"):
        total.add([2**53 + 1])
    with refused("other must be an ExactSum"):
        total.merge(1.0)
    for sums in [1.0, np.array(1.0), [total, 1.0]]:
        with refused("sums must be an ExactSum"):
            ctx.allreduce_exact(sums)
    assert float(total) == 1
