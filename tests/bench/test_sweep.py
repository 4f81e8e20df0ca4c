"""What `make sweep` finds, also where it reuses the PTX of another architecture."""

import re

import numpy as np
import pytest

from bench import sweep
from cholsolve.runtime.architectures import multiprocessor
from cholsolve.runtime.compiler import KERNELS, Kernel
from cholsolve.tuning.eig import GeevBlock
from cholsolve.tuning.gemm import Gemm


def test_no_source_tells_two_such_architectures_apart():
    source = "".join(path.read_text() for path in KERNELS.rglob("*.cu*"))
    steps = re.findall(r"__CUDA_ARCH__ >= (\d+)0", source)
    assert len(steps) == source.count("__CUDA_ARCH") > 0
    for later, earlier in sweep.SAME_PTX.items():
        assert not any(earlier < int(step) <= later for step in steps)


def test_a_kernel_that_fits_only_the_larger_card_is_found(monkeypatch, capsys):
    blocks = (GeevBlock(n, n // 32).instantiate(np.dtype("float32")) for n in (128, 64))
    kernels = [*blocks, *(Kernel("copy", (dtype,)) for dtype in ("float32", "float64"))]
    monkeypatch.setattr(sweep, "kernels_of", lambda rows: kernels)
    assert sweep.main([80, 86]) == 1
    first, second, problem = capsys.readouterr().out.splitlines()
    assert first.endswith("4 kernels, 4 compiled, 0 problems")
    assert second.endswith("4 kernels, 3 compiled, 1 problems")
    assert re.fullmatch(r"  geev_block<float32, 128, 4, 2>: \d+ bytes of shared memory", problem)


def test_a_kernel_whose_blocks_do_not_all_fit_is_found(monkeypatch, capsys):
    """Each block fits by itself. sm_89 takes over from sm_86 only what passed there."""
    configs = (Gemm(32, 32, 2, 1, stages, 4, "fma") for stages in (3, 2))
    kernels = [config.instantiate(np.dtype("float32"), True, True) for config in configs]
    monkeypatch.setattr(sweep, "kernels_of", lambda rows: kernels)
    assert sweep.main([86, 89]) == 1
    first, problem, second, again = capsys.readouterr().out.splitlines()
    assert first.endswith("2 kernels, 2 compiled, 1 problems")
    assert second.endswith("2 kernels, 1 compiled, 1 problems")
    for line in problem, again:
        assert line.startswith(f"  {kernels[0]}: 3 of 4 blocks fit a multiprocessor")


@pytest.mark.parametrize(
    ("sm", "shared_bytes", "threads", "registers", "blocks"),
    [
        (89, 50176, 128, 32, 2),
        (89, 50177, 128, 32, 1),  # The driver keeps 1 KiB for each block,
        (75, 32768, 128, 32, 2),  # but not on sm_75.
        (90, 0, 32, 168, 12),
        (90, 0, 32, 169, 8),  # Each scheduler has room for two warps, and most of a third.
        (90, 0, 1024, 32, 2),
        (86, 0, 1024, 32, 1),
        (86, 0, 32, 32, 16),
    ],
)
def test_each_limit_of_a_multiprocessor(sm, shared_bytes, threads, registers, blocks):
    assert multiprocessor(sm).blocks_that_fit(shared_bytes, threads, registers) == blocks
