"""Contexts on mpi4py's communicators. jobs/test_other_mpi.py has an mpi4py of another MPI."""

import numpy as np
import pytest

import rdma4py


@pytest.fixture
def mpi(ctx):
    """Imported only now, so that it is rdma4py that starts MPI for the other tests."""
    pytest.importorskip("mpi4py")
    try:
        from mpi4py import MPI
    except rdma4py.Error:
        pytest.skip("mpi4py uses another MPI")
    return MPI


def test_the_world_is_the_same(ctx, mpi):
    with rdma4py.Context(mpi.COMM_WORLD) as other:
        assert (other.pid, other.nprocs) == (mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size)
        assert (other.pid, other.nprocs) == (ctx.pid, ctx.nprocs)


def test_a_context_of_one_process(mpi):
    with rdma4py.Context(mpi.COMM_SELF) as alone:
        assert (alone.pid, alone.nprocs) == (0, 1)


def test_a_context_outlives_its_split_communicator(ctx, mpi):
    members = list(range(ctx.pid % 2, ctx.nprocs, 2))[::-1]
    comm = mpi.COMM_WORLD.Split(ctx.pid % 2, -ctx.pid)
    with rdma4py.Context(comm) as half:
        comm.Free()
        assert (half.pid, half.nprocs) == (members.index(ctx.pid), len(members))
        got = half.zeros(1, "i8")
        half.put(np.array([ctx.pid]), (half.pid + 1) % half.nprocs, got)
        half.fence()
        assert got[0] == members[half.pid - 1]


def test_a_null_or_freed_communicator_is_refused(mpi):
    freed = mpi.COMM_SELF.Dup()
    freed.Free()
    for comm in (mpi.COMM_NULL, freed):
        with pytest.raises(rdma4py.Error, match="COMM_NULL, or has been freed"):
            rdma4py.Context(comm)


def test_an_intercommunicator_is_refused(ctx, mpi):
    if ctx.nprocs == 1:
        pytest.skip("needs two processes")
    half = mpi.COMM_WORLD.Split(ctx.pid % 2)
    bridge = half.Create_intercomm(0, mpi.COMM_WORLD, 1 - ctx.pid % 2)
    with pytest.raises(rdma4py.Error, match=r"inter-?communicator"):
        rdma4py.Context(bridge)
    bridge.Free()
    half.Free()


def test_other_objects_of_mpi4py_are_refused(mpi):
    for comm in (mpi.GROUP_EMPTY, mpi.DOUBLE, mpi.Comm):
        with pytest.raises(TypeError, match="not a communicator of mpi4py"):
            rdma4py.Context(comm)


@pytest.mark.parametrize("comm", [0, "world", object()])
def test_what_is_no_communicator_is_refused(comm):
    with pytest.raises(rdma4py.Error, match="not a communicator of mpi4py"):
        rdma4py.Context(comm)
