"""The lines that only a GPU can run, checked against the installed CuPy without one."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

from bench.case import Problem, operations, prepare
from bench.machine import _through_ctypes, unwrapped_parameters
from bench.rehearsal import Rehearsal
from bench.vendor_eigen import DATA_TYPES
from cholsolve.launches.arguments import batch, matrices
from cholsolve.runtime.view import dense

cupy = pytest.importorskip("cupy", reason="CuPy is not installed")

ROOT = Path(__file__).parent.parent
SOURCES = [
    path
    for folder in ("cholsolve", "bench", "examples", "tests/support")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if re.search(r"\b(cupy|xp)\.\w", path.read_text())
]


def signature(function):
    """Cython hides some signatures from `inspect`, but opens their docstrings with them."""
    declared = re.match(r"\s*[\w.]+\((.*?)\)( ->.*)?$", function.__doc__ or "", re.M)
    if declared is None:
        return inspect.signature(function)
    untyped = re.sub(r"\b(?:\w+ )+(\w+)", r"\1", re.sub(r"^cls, |:[^,=]*", "", declared[1]))
    return inspect.signature(eval(f"lambda {re.sub('=[^,]*', '=None', untyped)}: None"))


def resolve(node):
    """What a dotted name starting with `cupy` or `xp` stands for, or None for any other."""
    if isinstance(node, ast.Attribute) and (owner := resolve(node.value)) is not None:
        return getattr(owner, node.attr)
    return cupy if isinstance(node, ast.Name) and node.id in ("cupy", "xp") else None


def check(source):
    checked = 0
    for node in ast.walk(ast.parse(source)):
        checked += resolve(node) is not None
        function = resolve(node.func) if isinstance(node, ast.Call) else None
        if function is not None and not isinstance(function, cupy.ufunc):
            signature(function).bind(*node.args, **{k.arg: k for k in node.keywords})
    return checked


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_every_name_and_keyword(path):
    assert check(path.read_text()) > 0 or "import cupy" not in path.read_text()


def test_the_check_can_fail():
    with pytest.raises(AttributeError):
        check("cupy.cuda.Streem()")
    with pytest.raises(TypeError):
        check("cupy.RawModule(file='x')")
    with pytest.raises(TypeError):
        check("cupy.cuda.Event(timing=False)")


def test_the_methods_and_attributes_of_cupy_objects():
    importlib.import_module("cholsolve.runtime.cuda")
    with importlib.import_module("cupyx").errstate(linalg="raise"):
        assert cupy.linalg.LinAlgError is np.linalg.LinAlgError
    solver = importlib.import_module("cupy_backends.cuda.libs.cusolver")
    assert {"createParams", "createSyevjInfo"} <= set(dir(solver))
    codes = {char: cupy._core._dtype.to_cuda_dtype(np.dtype(char)) for char in DATA_TYPES}
    assert codes == DATA_TYPES
    for method, count in [
        (cupy.RawModule.get_function, 1),
        (cupy.cuda.Event.record, 1),
        (cupy.cuda.Stream.wait_event, 1),
        (cupy.cuda.Stream.is_capturing, 0),
    ]:
        signature(method).bind("self", *range(count))
    for owner, names in [
        (cupy.ndarray, "shape strides dtype data device __dlpack_device__"),
        (cupy.cuda.MemoryPointer, "ptr mem"),
        (cupy.cuda.Event, "done"),
        (cupy.cuda.Device, "id __enter__ __exit__"),
        (cupy.RawKernel, "kernel max_dynamic_shared_size_bytes"),
    ]:
        assert set(names.split()) <= set(dir(owner))


def test_cupy_packs_our_arguments():
    if cupy.is_available():
        pytest.skip("with a driver, every other test launches kernels")
    view = dense(0, np.dtype("complex64"), (2, 3, 3))
    arguments = [2**40, 0, matrices(view)[1], batch(view), np.int32(1), np.complex128(1j)]
    function = cupy.cuda.Function.__new__(cupy.cuda.Function)
    # It gets as far as asking for the driver, which comes after the packing.
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
        function((1,), (32,), arguments, 0, cupy.cuda.Stream.null)
    with pytest.raises(TypeError):
        function((1,), (32,), [*arguments, [1]], 0, cupy.cuda.Stream.null)


@pytest.mark.parametrize("op", operations())
def test_every_vendor_call_of_the_benchmark(monkeypatch, op, dtype):
    machine, called = Rehearsal(), set()

    def vendor(library, name):
        module = importlib.import_module(f"cupy_backends.cuda.libs.{library}")

        def call(*arguments):
            called.add(name)
            assert all(type(argument) is int for argument in arguments)
            if parameters := unwrapped_parameters(name):
                assert len(parameters) == len(arguments)
                assert all(
                    x < 2**31 for x, kind in zip(arguments, parameters, strict=True) if kind != "p"
                )
                assert _through_ctypes(library, name, parameters)
            else:
                signature(getattr(module, name)).bind("handle", *arguments)
            return Rehearsal.vendor(machine, library, name)(*arguments)

        return call

    monkeypatch.setattr(machine, "vendor", vendor)
    for batch_size in 1, 2:
        case = prepare(machine, Problem(op, dtype, batch_size, 3, 1))
        for route in case.routes:
            route.bind(*(operand.copy() for operand in case.operands))[0]()
    assert len(called) >= 2
