"""Progress appears on a terminal, once work has lasted, and nowhere else."""

import io
import os
import sys
import threading

import pytest

from cholsolve.runtime import compiler
from cholsolve.runtime import progress as module
from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.progress import progress

pytestmark = pytest.mark.emulator


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.changed:
            self.changed.notify_all()
            return super().write(text)

    def wait_for(self, text):
        with self.changed:
            assert self.changed.wait_for(lambda: text in self.getvalue(), 60)


def test_compiling_is_counted_while_a_kernel_is_still_at_it_and_then_cleared(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(module, "_DELAY_SECONDS", 0.01)

    def compile_kernel(kernel, sm):
        if kernel.name == "slow":
            terminal.wait_for("cholsolve: compiling kernels 1/2")

    monkeypatch.setattr(compiler, "compile_kernel", compile_kernel)
    compiler.compile_kernels([Kernel("quick"), Kernel("slow")], 90)
    *_, blanked, after = terminal.getvalue().split("\r")
    assert (blanked.strip(), after) == ("", "")


def test_a_terminal_that_reports_no_size_shows_it_too(monkeypatch):
    monkeypatch.setattr(module, "_DELAY_SECONDS", 0)
    screen, terminal = os.openpty()
    with open(terminal, "w") as stderr, open(screen, "rb", 0) as shown:
        monkeypatch.setattr(sys, "stderr", stderr)
        with progress("timing", 2):
            print("end", file=stderr, flush=True)
            assert b"cholsolve: timing 0/2" in shown.readline()


def test_quick_work_shows_nothing_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(module, "_DELAY_SECONDS", 1e6)
    with progress("timing", 2) as bar:
        bar.advance()
        bar.print("a row")
    assert (terminal.getvalue().strip(), capsys.readouterr().out) == ("", "a row\n")


@pytest.mark.parametrize("kind", ["pipe", "closed", "absent"])
def test_anything_else_gets_nothing(monkeypatch, capsys, kind):
    monkeypatch.setattr(module, "_DELAY_SECONDS", 0)
    if kind != "pipe":
        (closed := io.StringIO()).close()
        monkeypatch.setattr(sys, "stderr", closed if kind == "closed" else None)
    with progress("timing", 2) as bar:
        bar.advance()
        bar.print("a row")
    assert capsys.readouterr() == ("a row\n", "")
