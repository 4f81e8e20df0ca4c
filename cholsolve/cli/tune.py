"""Time other tiles, engines and crossovers on this card, and keep the winners.

They are kept in your configuration folder, and every later call on this card uses them. With no
CALL, every row of the tuning table is timed; it is safe to stop, and goes on from there."""

import argparse
from functools import partial

from cholsolve.cli import arguments as shared
from cholsolve.measure import tuner
from cholsolve.measure.case import NoRouteError
from cholsolve.measure.families import require_route
from cholsolve.measure.machine import find_gpu
from cholsolve.measure.request import Request
from cholsolve.tuning import measured
from cholsolve.tuning.active import active_table, crossovers_of

USAGE = "[CALL] [--hand-offs]"
EXAMPLE = "cholesky 16x512x512 --dtype float32"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_call(parser)
    parser.add_argument(
        "--hand-offs",
        action="store_true",
        help="if cuSOLVER is quicker at CALL, lower the order past which it takes over. Larger "
        "matrices then synchronize, and cannot be captured in a graph",
    )


def _can_time(request: Request) -> bool:
    try:
        require_route(request)
    except NoRouteError:
        return False
    return True


def run(arguments: argparse.Namespace) -> int:
    request = shared.request_from(arguments)
    planner = request and shared.planned(request, shared.device_from(None))
    machine = find_gpu()
    device = machine.device
    table, rows = active_table(device.sm, device.name), tuner.rows_in_order(device.sm)
    path = measured.user_path_for(device.sm, device.name)
    timed = request if request and _can_time(request) else None
    if arguments.hand_offs and not timed:
        raise shared.UsageError("--hand-offs needs a CALL that `bench` can time")
    if request is None or planner is None:
        done = {row.key for row in measured.rows_and_faults(path, device.sm)[0]}
        rows.sort(key=lambda row: row.key in done)
    else:
        # These go last, so that cuSOLVER meets our kernels as they are tuned.
        rows += tuner.hand_offs(device.sm) * arguments.hand_offs
        crossovers = crossovers_of(partial(request.plan, device), device.sm, device.name)
        deciding = [row for row in crossovers if tuner.decides(device, table, row, request)]
        used = {row.key for row in (*planner.rows(), *deciding)}
        if not (rows := [row for row in rows if row.key in used]):
            print(f"{request} launches no kernel that has anything to tune")
            return 0
    return int(not tuner.tune(machine, table, rows, [path], timed))
