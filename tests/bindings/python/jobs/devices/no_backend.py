"""Under RDMA_DEVICE_BACKEND=none, the library takes every address for the host's."""

import pytest
import standin

import rdma4py


@pytest.mark.parametrize("kind", [standin.DLPackArray, standin.InterfaceArray])
def test_a_device_array_is_refused(ctx, kind):
    array = kind([1.0])
    for call in ctx.allreduce, ctx.register_global, rdma4py.ExactSum:
        with pytest.raises(rdma4py.Error, match="RDMA_DEVICE_BACKEND") as caught:
            call(array)
        assert caught.value.status == rdma4py.Status.DEVICE
    standin.synchronize()


def test_a_stream_is_refused(ctx):
    with pytest.raises(rdma4py.Error, match="RDMA_DEVICE_BACKEND is none"):
        ctx.set_stream(standin.current)
