"""What `make sweep` leaves out for an architecture, because another has the same PTX."""

import re

import numpy as np

from bench import sweep
from cholsolve.runtime.compiler import KERNELS, Kernel
from cholsolve.tuning.eig import GeevBlock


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
