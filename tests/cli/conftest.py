import shlex

import pytest

from cholsolve.cli.main import main
from cholsolve.tuning import active


@pytest.fixture
def command(capsys):
    """Runs a command line, and returns its exit status, its output and its errors."""

    def command(line):
        status = main(shlex.split(line) if isinstance(line, str) else line)
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def restart(tmp_path, monkeypatch):
    """Gives an empty configuration folder. Calling it forgets the rows, as a new process would."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    read = active.card_table.__wrapped__

    def restart():
        monkeypatch.setattr(active, "card_table", active.once(read))

    restart()
    return restart
