"""`tune`, and the user's rows."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest

import cholsolve
from bench.rehearsal import Rehearsal
from cholsolve.cli import tune
from cholsolve.dispatch.planner import Planner
from cholsolve.emulator.device import Emulator
from cholsolve.measure import inputs, tuner
from cholsolve.measure.case import Case
from cholsolve.measure.request import Request
from cholsolve.measure.timing import Timing
from cholsolve.runtime.executor import LaunchError
from cholsolve.runtime.plan import Launch
from cholsolve.tuning import active, measured
from cholsolve.tuning.config import HandOff
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.lu import LuLookAhead
from cholsolve.tuning.table import Row
from tests.support.devices import get, put

pytestmark = [pytest.mark.emulator, pytest.mark.usefixtures("restart")]

ROW = next(estimated_rows(90))  # Cholesky up to order 4, in float32.
WINNER = replace(ROW, config=replace(ROW.config, warps=2), measured=True)
CALL = "cholesky 9x3x3 --dtype float32"


def launched(card=None):
    device = Emulator()
    device.name = card or device.name
    with device.counting() as counts:
        factor = cholsolve.cholesky(put(device, 4 * np.eye(3, dtype="float32")))
    assert np.array_equal(get(factor), 2 * np.eye(3))
    return [launch.binary.kernel for launch in counts]


DEFAULT, TUNED = ([str(row.config.instantiate(np.dtype("float32")))] for row in (ROW, WINNER))


@pytest.fixture
def path():
    return measured.user_path_for(90, Emulator().name)


@pytest.fixture
def card(monkeypatch):
    """A machine that passes for a card, on which the winner is twice as quick as the rest."""

    def timed(machine, route, error):
        won = replace(WINNER, measured=False) in active.active_table(90).rows
        return Timing(error(route.answer()), 50 if won else 100, 0, 0)

    monkeypatch.setattr(tune, "find_gpu", Rehearsal)
    monkeypatch.setattr(tuner, "time_route", timed)


def test_the_winner_serves_later_calls_on_that_card_alone(command, card, restart, path, tmp_path):
    status, output, _ = command(f"tune {CALL}")
    assert (status, output.splitlines()[-1]) == (0, f"Tuned 1 of 1 rows; wrote {path}")
    assert path.parent == tmp_path / "config/cholsolve"
    restart()
    assert (launched(), launched("another card")) == (TUNED, DEFAULT)
    assert "measured: order=4 warps=2" in command(f"explain {CALL} --sm 90")[1]


def test_a_candidate_that_cannot_be_launched_costs_only_itself(command, card, path, monkeypatch):
    def gate(device, row, config):
        if config == WINNER.config:
            raise LaunchError("too many resident blocks")
        return 0

    monkeypatch.setattr(tuner, "gate", gate)
    assert "dropped: LaunchError: too many resident blocks" in command(f"tune {CALL}")[1]
    assert measured.read_rows(path) == [replace(ROW, measured=True)]


def test_a_call_may_have_nothing_to_tune(command, card):
    assert "anything to tune" in command("tune cho_logdet 3x3")[1]


def test_with_no_call_the_rows_not_yet_tuned_go_first(command, card, path, monkeypatch):
    measured.write_rows(path, "a card", [WINNER])
    given = []
    monkeypatch.setattr(tuner, "tune", lambda machine, table, rows, *_: given.extend(rows) or 1)
    assert command("tune")[0] == 0
    wanted = [row for row in estimated_rows(90) if not isinstance(row.config, HandOff)]
    assert (len(given), given[-1]) == (len(wanted), ROW)


def test_the_users_rows_go_ahead_of_those_at_the_released_place(path, monkeypatch, tmp_path):
    first, second, *_ = estimated_rows(90)
    package = [replace(row, measured=True) for row in (first, second)]
    measured.write_rows(tmp_path / "sm_90.json", "a card", package)
    measured.write_rows(path, "a card", [WINNER])
    monkeypatch.setattr(measured, "path_for", lambda sm: tmp_path / "sm_90.json")
    monkeypatch.setattr(active, "default_table", active.default_table.__wrapped__)
    assert active.active_table(90, Emulator().name).rows[:2] == (WINNER, package[1])


def changed(**fields):
    return lambda stored: stored["rows"][0]["config"].update(fields)


def crossover(name, at):
    config = {"crossover": name, "at": at}
    return lambda stored: stored["rows"][0].update(config=config, limits={})


DAMAGE = {
    "eigh_hand_off cannot be at 2049: the kernels end at order 2048": crossover(
        "eigh_hand_off", 2049
    ),
    "eig_hand_off cannot have at=-1": crossover("eig_hand_off", -1),
    "svd_qr_first cannot have at=1": crossover("svd_qr_first", 1),  # Its R would be tall again.
    "no kernel 'potrf_old' any more": changed(kernel="potrf_old"),
    "cannot have order=2": changed(order=2),  # It would factor a corner of the matrix.
    "cannot have warps=0": changed(warps=0),
    "cannot have warps='2'": changed(warps="2"),
    "trsm_vector does not serve": changed(kernel="trsm_vector", rows=32),
    "does not serve float16": lambda stored: stored["rows"][0].update(dtype="float16"),
    "a row is damaged": lambda stored: stored["rows"][0].update(limits=None),
    "1 more rows are unusable": lambda stored: stored.update(rows=[[], 7]),
    "it is damaged": lambda stored: stored.clear(),
}


@pytest.mark.parametrize("cause", [*DAMAGE, "cut short"])
def test_a_bad_row_or_file_gives_one_warning_and_the_default(path, cause):
    measured.write_rows(path, "a card", [WINNER])
    if cause in DAMAGE:
        DAMAGE[cause](stored := json.loads(path.read_text()))
    path.write_text(json.dumps(stored) if cause in DAMAGE else path.read_text()[:-9])
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert launched() == launched() == DEFAULT
    (warning,) = (str(each.message) for each in caught)
    assert str(path) in warning
    assert (cause if cause in DAMAGE else "it is damaged") in warning


def test_sound_rows_stay_beside_a_bad_one_and_tuning_again_loses_nothing(command, card, path):
    other = replace(list(estimated_rows(90))[1], measured=True)
    measured.write_rows(path, "a card", [WINNER, other])
    path.write_text(text := path.read_text().replace("potrf_thread", "potrf_old", 1))
    status, _, error = command(f"tune {CALL}")
    assert (status, error.count("\n")) == (0, 1)
    assert measured.read_rows(path, 90) == [other, WINNER]
    assert [older.read_text() for older in path.parent.glob("*.older-*")] == [text]


def test_a_folder_that_cannot_be_made_is_found_before_any_timing(command, card, path):
    path.parent.parent.write_text("")
    status, output, error = command(f"tune {CALL}")
    assert (status, output, error.count("\n"), str(path.parent) in error) == (1, "", 1, True)
    assert launched() == DEFAULT


@pytest.mark.parametrize("sm", [75, 90])
def test_whatever_tuning_may_write_is_read_back(path, sm):
    rows = [replace(row, config=c) for row in estimated_rows(sm) for c in row.candidates()]
    measured.write_rows(path, "a card", rows)
    assert measured.rows_and_faults(path, sm) == (rows, [])


@pytest.fixture
def quicker_with(card, monkeypatch):
    """`quicker_with(test)` halves the time wherever `test` holds of the table under trial. No
    kernel is tuned, and nothing runs."""
    monkeypatch.setattr(Planner, "rows", lambda self: [])
    monkeypatch.setattr(Case, "our_route", lambda *_: None)
    monkeypatch.setattr(inputs, "normal", lambda xp, shape, dtype, seed=0: np.zeros(shape, dtype))

    def use(test):
        def timed(*_):
            return Timing(0, 50 if test(active.active_table(90)) else 100, 0, 0)

        monkeypatch.setattr(tuner, "time_route", timed)

    return use


def streams(request):
    (planned,) = request.plan(Emulator()).plans
    return len({step.stream for step in planned.plan.steps if isinstance(step, Launch)})


def test_a_crossover_moves_no_further_than_the_call_shows(command, quicker_with, restart, path):
    quicker_with(lambda table: table.choose_as(LuLookAhead, np.dtype("float64")).at >= 40)
    request = Request("lu_factor", ((40, 600, 600),), "float64", {})
    assert streams(request) == 1
    assert command("tune lu_factor 40x600x600")[0] == 0
    assert measured.read_rows(path, 90) == [Row("float64", LuLookAhead(64), measured=True)]
    restart()
    assert streams(request) == 2
    # No value changes what one matrix does, so that call leaves the row alone.
    assert "anything to tune" in command("tune lu_factor 600x600")[1]


def test_what_is_in_force_stays_unless_another_wins(command, quicker_with, path):
    quicker_with(lambda table: False)
    measured.write_rows(path, "a card", rows := [Row("float64", LuLookAhead(50), measured=True)])
    assert "Tuned 1 of 1" in command("tune lu_factor 40x600x600")[1]
    assert measured.read_rows(path, 90) == rows


def test_a_hand_off_moves_only_when_that_is_asked_for(command, quicker_with, restart, path):
    quicker_with(lambda table: table.hands_off("eig", np.dtype("float64"), 50))
    assert "anything to tune" in command("tune eig 50x50")[1]
    assert command("tune --hand-offs")[0] == 2
    assert not path.exists()
    assert command("tune eig 50x50 --hand-offs")[0] == 0
    restart()
    calls = "eig 33x33", "eig 32x32", "eig 33x33 --dtype float32", "svd 33x33"
    handed_off = ["go to cuSOLVER" in command(f"explain {call} --sm 90")[1] for call in calls]
    assert handed_off == [True, False, False, False]


def test_tuning_one_row_keeps_the_others_of_every_kind(command, card, path):
    kinds = {type(row.config): row for row in estimated_rows(90) if row.dtype == "float64"}
    rows = [replace(row, config=row.candidates()[-1], measured=True) for row in kinds.values()]
    measured.write_rows(path, "a card", rows)
    assert command(f"tune {CALL}")[0] == 0
    assert measured.read_rows(path, 90) == [*rows, WINNER]
