"""Who starts MPI beside mpi4py, and an mpi4py or a launcher that belongs to another MPI."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

BOTH_NAMED = r"rdma4py\.Error: mpi4py uses (.+?) \((/.+?)\), but rdma4py uses (.+?) \((/.+?)\)\."

MOCK_MPI = """
#include <string.h>
int PMPI_Init(void) { return 0; }
int PMPI_Get_library_version(char *text, int *length) { return !strcpy(text, "Mock MPI 9, x"); }
"""


def run(processes, program, **variables):
    command = [os.environ["MPI_RUN"], os.environ["MPIEXEC"], processes, sys.executable]
    job = subprocess.run(
        [*command, "-c", program],
        env=os.environ | {"RUN_SECONDS": "60"} | variables,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert job.returncode in (0, 1), job.stdout
    return job


@pytest.fixture(scope="module")
def mpi4py_first():
    """The job that tells whether the installed mpi4py is of our MPI."""
    if not importlib.util.find_spec("mpi4py"):
        pytest.skip("mpi4py is not installed")
    program = """
from mpi4py import MPI
import rdma4py
with rdma4py.Context() as ctx:
    assert ctx.pid == MPI.COMM_WORLD.rank
left_open = rdma4py.Context(MPI.COMM_WORLD.Dup())
print(f"one of {MPI.COMM_WORLD.allreduce(1)} and {left_open.nprocs}\\n", end="")
"""
    return run("2", program)


@pytest.fixture
def same_mpi(mpi4py_first):
    if "mpi4py uses" in mpi4py_first.stdout:
        pytest.skip("mpi4py uses another MPI")


def test_mpi4py_starts_mpi_or_is_refused(mpi4py_first):
    if named := re.search(BOTH_NAMED, mpi4py_first.stdout):
        assert not Path(named[2]).samefile(named[4])
        assert mpi4py_first.returncode == 1
    else:
        assert mpi4py_first.stdout.count("one of 2 and 2") == 2, mpi4py_first.stdout
        assert mpi4py_first.returncode == 0


def test_mpi4py_comes_after_a_context(mpi4py_first):
    program = """
import sys, rdma4py
with rdma4py.Context() as ctx:
    assert "mpi4py" not in sys.modules
    try:
        from mpi4py import MPI
        said = f"one of {MPI.COMM_WORLD.allreduce(1)}"
    except rdma4py.Error as error:
        said = error
    ctx.fence()
print(f"{said}\\n", end="")
"""
    job = run("2", program)
    words = "mpi4py uses" if "mpi4py uses" in mpi4py_first.stdout else "one of 2"
    assert (job.returncode, job.stdout.count(words)) == (0, 2), job.stdout


@pytest.mark.usefixtures("same_mpi")
def test_communicators_while_mpi_does_not_run():
    program = """
import mpi4py, pytest, rdma4py
mpi4py.rc.initialize = False
from mpi4py import MPI
with pytest.raises(rdma4py.Error, match="before MPI.Init"):
    rdma4py.Context(MPI.COMM_SELF)
rdma4py.Context(MPI.COMM_WORLD).close()
copy = MPI.COMM_WORLD.Dup()
MPI.Finalize()
for comm in (copy, MPI.COMM_WORLD):
    with pytest.raises(rdma4py.Error, match="Finalize|finalised"):
        rdma4py.Context(comm)
"""
    job = run("1", program)
    assert job.returncode == 0, job.stdout


@pytest.mark.parametrize(
    "program",
    [
        "import rdma4py, mpi4py.MPI",
        (
            "import importlib.util, sys, types\n"
            "file = importlib.util.find_spec('mpi4py.MPI').origin\n"
            "sys.modules['mpi4py.MPI'] = types.SimpleNamespace(__file__=file)\n"
            "import rdma4py"
        ),
    ],
    ids=["rdma4py first", "mpi4py first"],
)
def test_both_libraries_are_named(tmp_path, program):
    package = tmp_path / "mpi4py"
    package.mkdir()
    (package / "__init__.py").touch()
    compiler = [*shlex.split(os.environ["MPICC"]), "-shared", "-fPIC", "-x", "c", "-"]
    subprocess.run([*compiler, "-o", package / "MPI.so"], input=MOCK_MPI, text=True, check=True)

    job = run("alone", f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n{program}")
    named = re.search(BOTH_NAMED, job.stdout)
    assert named, job.stdout
    assert named.group(1, 2) == ("Mock MPI 9", str((package / "MPI.so").resolve()))
    assert re.search(r"MPI.* v?\d", named[3])
    assert Path(named[4]).name.startswith("libmpi")


def test_a_launcher_of_another_mpi_is_refused():
    job = run("alone", "import rdma4py; rdma4py.Context()", PMI_SIZE="3")
    assert job.returncode == 1
    assert "rdma4py.Error: the launcher started 3 processes" in job.stdout
