"""What a captured call uses lives exactly as long as the graph and its executables."""

import gc

import numpy as np
import pytest

import cholsolve
from cholsolve.grad import vjp

A = np.array([[4.0, 2], [2, 10]])


@pytest.fixture
def used(cupy):
    """The pool's bytes in use, beyond those at the start. Nothing is collected unless asked."""
    pool = cupy.get_default_memory_pool()
    gc.collect()
    gc.disable()
    before = pool.used_bytes()
    yield lambda: pool.used_bytes() - before
    gc.enable()


def captured(stream, work):
    work()
    stream.begin_capture()
    work()
    return stream.end_capture()


WORK = {
    "scratch": lambda a: cholsolve.cho_inverse(a),
    "gradients": lambda a: vjp(cholsolve.cholesky, a, check=False)[1](a),
}


@pytest.mark.parametrize("release", ["a later call", "a collection"])
@pytest.mark.parametrize("work", WORK)
def test_memory_goes_with_its_own_graph(driver, cupy, used, work, release):
    """A real driver reports the end of a graph a little later, on a thread of its own."""
    a = cupy.asarray(A)

    def in_use():
        gc.collect() if release == "a collection" else cholsolve.cho_logdet(a)
        return used() - a.data.mem.size

    with cupy.cuda.Stream(non_blocking=True) as stream:
        graphs = [captured(stream, lambda: WORK[work](a)) for _ in range(2)]
    assert (both := in_use()) > 0
    graphs.pop()
    assert in_use() == both / 2
    graphs.pop()
    assert in_use() == 0


def test_an_executable_that_outlives_its_graph_keeps_the_memory(driver, cupy, used):
    a, runtime = cupy.asarray(A), cupy.cuda.runtime
    cholsolve.cho_inverse(a)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        runtime.streamBeginCapture(stream.ptr)
        cholsolve.cho_inverse(a)
        graph = runtime.streamEndCapture(stream.ptr)
    executable, with_graph = runtime.graphInstantiate(graph), used()
    runtime.graphDestroy(graph)
    gc.collect()
    assert used() == with_graph
    runtime.graphExecDestroy(executable)
    gc.collect()
    assert used() == a.data.mem.size < with_graph


def test_nothing_is_released_during_another_capture(driver, cupy, used):
    a = cupy.asarray(A)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cholsolve.cho_logdet(a)
        captured(stream, lambda: cholsolve.cho_inverse(a))
        held = used()
        stream.begin_capture()
        cholsolve.cho_logdet(a)
        stream.end_capture()
        assert used() == held > a.data.mem.size


def test_capturing_again_and_again_takes_no_more_memory(cupy, used):
    a, stream = cupy.asarray(A), cupy.cuda.Stream(non_blocking=True)
    with stream:
        graph, one = captured(stream, lambda: cholsolve.cho_inverse(a)), used()
        for _ in range(40):
            graph = captured(stream, lambda: cholsolve.cho_inverse(a))
            graph.launch(stream)
            stream.synchronize()
    assert used() < 10 * one


def test_a_refusal_of_the_driver_is_raised(driver, cupy, capture, monkeypatch):
    cholsolve.cho_inverse(a := cupy.asarray(A))
    monkeypatch.setattr(driver, "cudaUserObjectCreate", None)
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
        capture(lambda: cholsolve.cho_inverse(a))
