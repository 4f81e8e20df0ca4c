"""The commands, with a card as the device in use."""

import json
import re

from cholsolve.cli.main import main
from cholsolve.measure.check import suite


def test_check_names_the_card_and_its_driver(gpu, monkeypatch, capsys):
    checks = [c for c in suite.checks_for(gpu) if c.dtype == "float64"]
    checks = [c for c in checks if "mma" in c.name or c.name == "cho_logdet"]
    checks.append(next(c for c in suite.checks_for(gpu) if c[:2] == ("cholesky", "float64")))
    monkeypatch.setattr(suite, "checks_for", lambda device: checks)
    assert main(["check"]) == 0
    report = capsys.readouterr().out
    assert f"{gpu.name} (device 0), sm_{gpu.sm}" in report
    assert re.search(r"^driver .*CUDA 1\d\.\d", report, re.M)
    assert re.search(r"^packages .*cupy", report, re.M)


def test_explain_allocates_nothing_on_the_card(gpu, cupy, monkeypatch, capsys):
    monkeypatch.setattr(gpu, "empty", None)
    assert main(["explain", "cholesky", "9999999x4x4", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sm"] == gpu.sm
