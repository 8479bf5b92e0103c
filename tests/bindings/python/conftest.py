import pytest

import rdma4py


@pytest.fixture(scope="session")
def shared_context():
    with rdma4py.Context() as context:
        yield context


@pytest.fixture
def ctx(shared_context):
    """One context serves most tests, as opening one takes longer than a test."""
    yield shared_context
    shared_context.discard()
    shared_context.fence()


@pytest.fixture
def left(ctx):
    return (ctx.pid - 1) % ctx.nprocs


@pytest.fixture
def right(ctx):
    return (ctx.pid + 1) % ctx.nprocs
