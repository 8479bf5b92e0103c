"""What the tests need of CuPy, PyTorch, Numba and JAX, under common names.

NumPy stands in for them where there is no GPU, and so tests the tests.
"""

import contextlib
import functools
import os

import numpy as np
import pytest


class NumPy:
    is_writable = True
    # Whether other processes can map its memory.
    is_shared = False
    # Copying this often takes a GPU some milliseconds.
    ballast_cells = 1
    ballast_copies = 40

    def array(self, values):
        return np.array(values)

    def read(self, array):
        """Waits only for the current stream."""
        return np.array(array)

    def assign(self, dst, src):
        dst[...] = src

    @contextlib.contextmanager
    def stream(self, is_default):
        """Makes a stream current."""
        yield None

    @functools.cached_property
    def ballast(self):
        return [self.array(np.zeros(self.ballast_cells)) for _ in range(2)]

    def assign_slowly(self, *writes):
        """Queues each (array, values) behind other work. The sources last until the next call."""
        self.queued = [(dst, self.array(values)) for dst, values in writes]
        for _ in range(self.ballast_copies):
            self.assign(*self.ballast)
        for dst, src in self.queued:
            self.assign(dst, src)


class OnDevice(NumPy):
    is_shared = True
    ballast_cells = 2**25


class CuPy(OnDevice):
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        if not self.cupy.cuda.is_available():
            pytest.skip("CuPy finds no GPU")

    def array(self, values):
        return self.cupy.asarray(values, blocking=True)

    def read(self, array):
        return array.get(stream=self.cupy.cuda.get_current_stream())

    def stream(self, is_default):
        streams = self.cupy.cuda.Stream
        return streams.null if is_default else streams(non_blocking=True)


class PyTorch(OnDevice):
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        if not self.torch.cuda.is_available():
            pytest.skip("PyTorch finds no GPU")

    def array(self, values):
        return self.torch.tensor(np.array(values), device="cuda")

    def read(self, array):
        return array.cpu().numpy()

    @contextlib.contextmanager
    def stream(self, is_default):
        cuda = self.torch.cuda
        stream = cuda.default_stream() if is_default else cuda.Stream()
        with cuda.stream(stream):
            yield stream


class ExpandablePyTorch(PyTorch):
    """Its arrays are virtual memory, which is mapped in pieces of 20 MiB."""

    is_shared = False

    def __init__(self):
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        super().__init__()
        self.read(self.ballast[0][:1])
        assert all(each["is_expandable"] for each in self.torch.cuda.memory_snapshot())


class Numba(OnDevice):
    def __init__(self):
        self.cuda = pytest.importorskip("numba.cuda")
        if not self.cuda.is_available():
            pytest.skip("Numba finds no GPU")
        self.current = self.cuda.legacy_default_stream()

    def array(self, values):
        array = self.cuda.to_device(np.array(values), stream=self.current)
        self.current.synchronize()
        return array

    def read(self, array):
        values = array.copy_to_host(stream=self.current)
        self.current.synchronize()
        return values

    def assign(self, dst, src):
        dst.copy_to_device(src, stream=self.current)

    @contextlib.contextmanager
    def stream(self, is_default):
        before = self.current
        self.current = self.cuda.legacy_default_stream() if is_default else self.cuda.stream()
        try:
            yield self.current
        finally:
            self.current = before


class JAX(OnDevice):
    is_writable = False

    def __init__(self):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        self.jax = pytest.importorskip("jax")
        self.jax.config.update("jax_enable_x64", True)
        if self.jax.default_backend() != "gpu":
            pytest.skip("JAX finds no GPU")

    def array(self, values):
        return self.jax.numpy.asarray(values) + 0


BY_NAME = {
    "numpy": NumPy,
    "cupy": CuPy,
    "torch": PyTorch,
    "torch-expandable": ExpandablePyTorch,
    "numba": Numba,
    "jax": JAX,
}
