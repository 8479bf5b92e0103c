"""How a job ends. The programs are in programs/, and mostly wait, so two jobs run at a time.

A process that is left waiting sleeps for much longer than the time limit, whose status is 124.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
FAILURE = "ValueError: the first failure"

# The launcher itself, after it has left its pid for a program that plays the user.
LAUNCHER = '#!/bin/sh\necho $$ >launcher\nexec "$MPIEXEC" "$@"\n'


@dataclass
class Job:
    status: int
    output: str
    folder: Path


def launched(processes, arguments, quick=False):
    """Gives a test its job. TEST_QUICK=1 keeps only the quick ones."""

    def decorate(test):
        test.launch = (str(processes), arguments.split())
        is_left_out = not quick and os.environ.get("TEST_QUICK") == "1"
        test.is_left_out = is_left_out
        return pytest.mark.skipif(is_left_out, reason="TEST_QUICK=1")(test)

    return decorate


def run(folder, processes, arguments):
    launcher = folder / "mpiexec"
    launcher.write_text(LAUNCHER)
    launcher.chmod(0o755)
    if arguments[0] != "-m":
        arguments = [PROGRAMS / arguments[0], *arguments[1:]]
    variables = {"RUN_SECONDS": "40", "PYTHONUNBUFFERED": ""}
    variables["PYTHONPATH"] = os.pathsep.join([str(PROGRAMS), os.environ.get("PYTHONPATH", "")])
    command = [Path(os.environ["MPI_RUN"]), launcher, processes, sys.executable, *arguments]
    job = subprocess.run(
        command, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE, check=False
    )
    return Job(job.returncode, job.stdout.decode(errors="replace"), folder)


@pytest.fixture(scope="module")
def jobs(request, tmp_path_factory):
    tests = [item.function for item in request.session.items if item.module is request.module]
    with ThreadPoolExecutor(2) as pool:
        yield {
            test: pool.submit(run, tmp_path_factory.mktemp("job"), *test.launch)
            for test in tests
            if not test.is_left_out
        }


@pytest.fixture
def job(request, jobs):
    job = jobs[request.function].result()
    if "No module named 'mpi4py'" in job.output:
        pytest.skip("mpi4py is not installed")
    if "rdma4py.Error: mpi4py uses" in job.output:
        pytest.skip("mpi4py uses another MPI")
    return job


def check_failure(job, status, tracebacks):
    """The job has ended with the first failure alone, and that process has lost nothing."""
    assert job.status == status, job.output
    assert job.output.count("Traceback") == tracebacks, job.output
    assert "buffered output" in job.output
    assert (job.folder / "log").read_text() == "a buffer and a handler"


@launched(3, "failing.py with fence slow thread", quick=True)
def test_an_exception_in_with_while_the_others_fence_and_sleep(job):
    check_failure(job, 1, tracebacks=1)
    assert FAILURE in job.output


@launched(2, "failing.py with split")
def test_an_exception_in_a_split_fence_whose_transfers_have_started(job):
    check_failure(job, 1, tracebacks=1)
    assert FAILURE in job.output


@launched(3, "-m failing fence hook")
def test_an_exception_with_a_replaced_hook_under_python_m(job):
    check_failure(job, 1, tracebacks=0)
    assert "hooked: the first failure" in job.output


@launched(2, "-m failing mpi4py hook thread handler-waits")
def test_an_exception_while_the_other_is_in_mpi4py_and_a_handler_waits(job):
    check_failure(job, 1, tracebacks=0)
    assert "hooked: the first failure" in job.output
    assert "the handler's fence: the process has failed" in job.output


@launched(2, "failing.py fence child")
def test_an_exception_after_which_a_handler_waits_for_a_child(job):
    assert job.status == 1, job.output
    assert FAILURE in job.output
    assert "has not exited after 2 s" in job.output
    assert "buffered output" in job.output
    assert (job.folder / "log").read_text().startswith("a buffer")


@launched(2, "failing.py mpi4py hook no-shutdown")
def test_an_exception_on_a_python_without_the_shutdown_of_threading(job):
    check_failure(job, 1, tracebacks=0)
    assert "hooked: the first failure" in job.output


@launched(3, "failing.py refused")
def test_a_refused_collective_call_shows_only_the_traceback_of_its_cause(job):
    check_failure(job, 1, tracebacks=1)
    assert "ArgumentValueError: order is 'K'" in job.output


@launched(2, "failing.py early", quick=True)
def test_an_exception_before_mpi_has_started(job):
    check_failure(job, 1, tracebacks=1)
    assert FAILURE in job.output


@launched(2, "failing.py early mpi4py")
def test_an_exception_before_the_context_with_mpi4py(job):
    check_failure(job, 1, tracebacks=1)
    assert FAILURE in job.output


@launched(3, "failing.py finally fence exit=3")
def test_a_failing_exit_through_finally(job):
    check_failure(job, 3, tracebacks=0)


@launched(2, "failing.py mpi4py with exit=3", quick=True)
def test_a_failing_exit_with_mpi4py(job):
    check_failure(job, 3, tracebacks=0)


@launched(2, "failing.py fence exit=0")
def test_a_clean_exit_of_one_process_fails_the_other(job):
    check_failure(job, 1, tracebacks=1)
    assert "different collective calls: rdma_fence, rdma_finalize" in job.output


@launched(2, "untidy.py", quick=True)
def test_forks_and_open_contexts_are_no_failure(job):
    assert (job.status, job.output) == (0, "done\n" * 2)


@launched(2, "levels.py multiple")
def test_mpi_thread_multiple_and_an_early_mpi_finalize(job):
    assert (job.status, job.output) == (0, "done\n" * 2)


@launched(2, "levels.py funneled")
def test_mpi_thread_funneled_and_an_early_mpi_finalize(job):
    assert (job.status, job.output) == (0, "done\n" * 2)


@launched(2, "interrupted.py", quick=True)
def test_sigint_ends_every_wait(job):
    assert job.status == 130, job.output
    assert "all waits were interrupted" in job.output
    assert job.output.count("Traceback") == job.output.count("\nKeyboardInterrupt") == 1


@launched(2, "stuck.py")
def test_ctrl_c_on_the_launcher_ends_the_job(job):
    assert "waiting" in job.output
    assert job.status not in (0, 124, 137), job.output
