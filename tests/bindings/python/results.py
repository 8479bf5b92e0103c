"""The pytest plug-in through which every process of a job reports to test.sh.

A launcher mixes the processes' output, and drops some when it ends a job. So each process appends
its results to the file that TEST_RESULTS names, and its failures to that name with ".failures".
"""

import os
from pathlib import Path

import pytest


class Results:
    def __init__(self, config):
        self.path = os.environ.pop("TEST_RESULTS")
        self.stops = config.getoption("maxfail") == 1
        self.passed = set()
        self.failed = set()

    def append(self, text, suffix=""):
        with Path(self.path + suffix).open("ab", buffering=0) as file:
            file.write(f"{text}\n".encode())

    def note(self, report):
        name = report.nodeid.removeprefix("tests/bindings/python/")
        file = name.partition("::")[0]
        if report.failed:
            self.failed.add(file)
            self.append(f"failed {name}")
            self.append(f"{name}, in process {os.getpid()}:\n{report.longreprtext}", ".failures")
            if self.stops:
                # The teardown is collective, and the others are somewhere else.
                os._exit(1)
        elif report.skipped:
            reason = getattr(report, "wasxfail", None)
            reason = report.longrepr[2].removeprefix("Skipped: ") if reason is None else reason
            self.append(f"skipped {name.partition('[')[0]} # SKIP {' '.join(reason.split())}")
        elif report.when == "call":
            self.passed.add(file)

    def pytest_collectreport(self, report):
        self.note(report)

    def pytest_runtest_logreport(self, report):
        self.note(report)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self):
        for file in self.passed - self.failed:
            self.append(f"passed {file}")
        self.append("finished")


def pytest_configure(config):
    config.pluginmanager.register(Results(config))
