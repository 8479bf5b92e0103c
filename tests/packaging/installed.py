"""Uses an rdma4py that pip installed, on two processes. The argument is its MPI's folder."""

import importlib.resources
import re
import sys
from pathlib import Path

import numpy as np

import rdma4py

assert Path(rdma4py.__file__).is_relative_to(sys.prefix), rdma4py.__file__
assert (importlib.resources.files(rdma4py) / "py.typed").is_file()
assert "mpi4py" not in sys.modules

with rdma4py.Context() as ctx:
    assert ctx.nprocs == 2
    other = 1 - ctx.pid
    got = ctx.zeros(3, "f8")
    ctx.put(np.arange(3.0) + ctx.pid, other, got)
    ctx.fence()
    assert got.tolist() == [other, other + 1, other + 2]

[library] = set(re.findall(r"/.*/libmpi(?:ch)?\.so.*", Path("/proc/self/maps").read_text()))
assert Path(library).is_relative_to(Path(sys.argv[1]).resolve()), library
