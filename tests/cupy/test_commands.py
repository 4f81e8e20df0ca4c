"""The commands, with a card as the device in use."""

import json
import re

import cholsolve
from cholsolve.cli.main import main
from cholsolve.measure.check import repeats, suite


def test_check_names_the_card_and_its_driver(gpu, monkeypatch, capsys):
    checks = [c for c in suite.checks_for(gpu) if c.dtype == "float64"]
    checks = [c for c in checks if "mma" in c.name or "cho_logdet" in c.name]
    checks.append(next(c for c in suite.checks_for(gpu) if c[:2] == ("cholesky", "float64")))
    monkeypatch.setattr(suite, "checks_for", lambda device: checks)
    monkeypatch.setattr(repeats, "CASES", [])
    assert main(["check"]) == 0
    report = capsys.readouterr().out
    assert f"{gpu.name} (device 0), sm_{gpu.sm}" in report
    assert re.search(r"^driver .*CUDA 1\d\.\d", report, re.M)
    assert re.search(r"^packages .*cupy", report, re.M)


def test_check_repeats_on_two_streams_and_reports_a_difference(gpu, cupy, monkeypatch, capsys):
    monkeypatch.setattr(suite, "checks_for", lambda device: [])
    monkeypatch.setattr(repeats, "CASES", [("cholesky", repeats._cholesky, (8, 4))])
    assert main(["check"]) == 0
    assert re.search(r"^two streams( +1 ok \S+){4}$", capsys.readouterr().out, re.M)

    sound, streams = cholsolve.cholesky, []

    def racy(a, check):
        """The last call in float32 takes the matrices in another order."""
        streams.append(cupy.cuda.get_current_stream().ptr)
        return sound(a[::-1] if len(streams) == 8 else a, check=check)

    monkeypatch.setattr(cholsolve, "cholesky", racy)
    assert main(["check"]) == 1
    *_, detail, verdict = capsys.readouterr().out.splitlines()
    assert re.match(r"two streams float32, cholesky on 8x4: .*1 of 6 repeats", detail)
    assert verdict.startswith("FAILED: two streams float32 (")
    assert len(set(streams)) == 3


def test_explain_allocates_nothing_on_the_card(gpu, cupy, monkeypatch, capsys):
    monkeypatch.setattr(gpu, "empty", None)
    assert main(["explain", "cholesky", "9999999x4x4", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sm"] == gpu.sm
