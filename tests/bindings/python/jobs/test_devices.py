"""Runs the tests in devices/ on the stand-in drivers, which a process must have from its start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("vendor", "backend", "processes", "files"),
    [
        ("cuda", "cuda", 2, ["calls.py", "plans.py"]),
        ("hip", "hip", 1, ["calls.py", "plans.py"]),
        ("cuda", "none", 2, ["library_arrays.py"]),
        ("cuda", "none", 1, ["no_backend.py"]),
    ],
    ids=["cuda", "hip", "numpy", "none"],
)
def test_standin(tmp_path, vendor, backend, processes, files):
    library = Path(os.environ["top_builddir"], f"tests/support/standin/{vendor}.so")  # noqa: SIM112
    if not library.exists():
        pytest.skip(f"the stand-in for {vendor} was not built")
    results, failures = tmp_path / "results", tmp_path / "results.failures"
    results.touch()
    failures.touch()
    variables = {
        "TEST_RESULTS": str(results),
        "RDMA_DEVICE_BACKEND": backend,
        "RDMA_DEVICE_LIBRARY": str(library.absolute()),
        "STANDIN_VENDOR": vendor,
        "STANDIN_SCHEDULE": "late",
        # The package never ends the device layer, which keeps its contexts and kernels.
        "STANDIN_LEAKS": "0",
        # "make check-gpu" runs those tests with the libraries that need a GPU.
        "TEST_ARRAYS": "numpy",
        "RUN_SECONDS": "100",
    }
    launch = [os.environ["MPI_RUN"], os.environ["MPIEXEC"], str(processes), sys.executable]
    options = ["-qq", "-p", "results", "--exitfirst", "--capture=no", "--tb=short"]
    job = subprocess.run(
        [*launch, "-m", "pytest", *options, *(HERE / "devices" / file for file in files)],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert job.returncode == 0, job.stdout + failures.read_text()
    assert results.read_text().count("passed ") == processes * len(files)
