"""`help()` of each public function is enough to use it, and its example runs."""

import doctest
import inspect
import re

import numpy as np
import pytest

import cholsolve
from cholsolve.grad import vjp

FUNCTIONS = [vjp, *dict(inspect.getmembers(cholsolve, inspect.isfunction)).values()]
pytestmark = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.__name__)


def test_every_argument_the_shapes_and_the_failures_are_described(function):
    text, parameters = inspect.getdoc(function), inspect.signature(function).parameters
    sections = dict(re.findall(r"^(\w+):\n((?:(?:    .*)?\n)*)", text + "\n", re.M))
    assert re.findall(r"^    (\w+): ", sections["Args"], re.M) == list(parameters)
    assert "shape" in sections["Returns"]
    assert ":" not in sections["Returns"].splitlines()[0]  # The site would take it to end a type.
    assert "Raises" in sections or ("check" not in parameters and "fail" in sections["Returns"])


def test_the_example(function):
    names = {"cholsolve": cholsolve, "np": np}
    (example,) = doctest.DocTestFinder().find(function, globs=names)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)
