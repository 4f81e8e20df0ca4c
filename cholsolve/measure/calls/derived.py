"""Calls of pivoted Cholesky, refined solves and matrix functions."""

from cholsolve.measure.calls.adapter import Adapter, op
from cholsolve.measure.case import Case
from cholsolve.measure.cases import derived


def cholesky_pivoted(call: Adapter) -> Case:
    case = call.case("cholesky_pivoted", call.sizes["r"])
    return call.through(case, lambda f, *_: op(f, "C" if call.options["upper"] else "N"))


def solve_refined(call: Adapter) -> Case:
    return call.through(
        call.case("solve" if call.options["assume_a"] == "pos" else "solve_refined")
    )


def matrix_function(call: Adapter) -> Case:
    problem = call.problem(call.request.function)
    return call.through(derived.matrix_function(call.machine, problem, call.options.get("p", 0.5)))


CALLS = {
    "cholesky_pivoted": cholesky_pivoted,
    "solve_refined": solve_refined,
    **dict.fromkeys(("sqrtmh", "logmh", "expmh", "powmh"), matrix_function),
}
