"""A pytest plugin that prints each failure at once, for a run that may never reach its summary."""

from typing import Any


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed:
        print(
            f"\n--- {report.nodeid} failed in its {report.when}\n{report.longreprtext}", flush=True
        )
