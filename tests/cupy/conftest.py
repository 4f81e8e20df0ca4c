"""Tests of CuPy arrays. They run on a GPU, and in `make test-cupy` over the stand-in driver."""

import pytest


@pytest.fixture(autouse=True)
def cupy(gpu):
    import cupy

    return cupy


@pytest.fixture
def driver(standin):
    return standin or pytest.skip("changes the driver, which only the stand-in allows")


@pytest.fixture
def capture(cupy):
    """Captures `work()` on the test's current stream, and returns its results and a replay, which
    checks that the graph writes to no memory that the pool hands out afterwards."""

    def capture(work):
        stream.begin_capture()
        try:
            results = work()
        finally:
            graph = stream.end_capture()

        def replay():
            bystanders = [cupy.full(64, 7.0) for _ in range(300)]
            graph.launch(stream)
            assert sum((x.get() != 7).any() for x in bystanders) == 0

        return results, replay

    # The pool would otherwise hold free blocks of an earlier stream with the same handle.
    cupy.get_default_memory_pool().free_all_blocks()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        yield capture
