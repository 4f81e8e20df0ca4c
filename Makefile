# With PYTHON=python3, every target uses that interpreter as it is and installs nothing.
# Otherwise the first target to run makes .venv, with CuPy if there is an NVIDIA driver.

RESULTS ?= results
JOBS ?= auto

ifdef PYTHON
CUPY_PYTHON := $(PYTHON)
else
PYTHON := .venv/bin/python
# PyPI's PyTorch goes only with cuda13, which needs driver 580 or newer.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -Eom1 '^[0-9]+')
EXTRAS := test,lint$(if $(DRIVER),$(shell [ $(DRIVER) -ge 580 ] && echo ,cuda13 || echo ,cuda12))
READY := .venv/.installed-$(EXTRAS)
CUPY_PYTHON := .venv-cupy/bin/python
CUPY_READY := .venv-cupy/.installed
endif

PYTEST := pytest -n $(JOBS) --maxprocesses 8 --dist worksteal
CUPY_TESTS ?= tests/cupy $(patsubst %,tests/%.py,test_examples runtime/test_concurrency \
	runtime/test_cooperative api/test_contract api/test_known_values api/test_layouts \
	torch/test_functions torch/test_programs torch/test_drop_in torch/test_drop_in_declined \
	jax/test_card)

C_FILES := $(wildcard kernels/*/*.cu kernels/*/*.cuh cholsolve/emulator/*.cpp \
	cholsolve/emulator/*.h tests/kernels/*.cu tests/support/standin/*.h)
CLANG_FORMAT := $(PYTHON) -c 'import clang_format; clang_format.clang_format()'

.PHONY: run test test-cupy lint format docs sweep counts bench tune profile ncu gpu

run: $(READY)
	$(PYTHON) -m cholsolve $(FILE)

test: $(READY)
	OMP_NUM_THREADS=1 $(PYTHON) -m $(PYTEST) $(ARGS)

test-cupy: $(CUPY_READY)
	OMP_NUM_THREADS=1 $(CUPY_PYTHON) -m $(PYTEST) -p tests.support.standin $(CUPY_TESTS) $(ARGS)

lint: $(READY)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

format: $(READY)
	$(PYTHON) -m ruff format .
	$(CLANG_FORMAT) -i $(C_FILES)

docs: $(READY)
	$(PYTHON) -m mkdocs build

sweep: $(READY)
	$(PYTHON) -m bench.sweep $(ARGS)

counts: $(READY) $(CUPY_READY)
	$(PYTHON) -m bench.counts
	$(CUPY_PYTHON) -m bench.counts.host

bench: $(READY)
	$(PYTHON) -m bench.benchmark --results $(RESULTS) $(ARGS)

tune: $(READY)
	$(PYTHON) -m bench.tune --results $(RESULTS) $(ARGS)

profile: $(READY)
	$(PYTHON) -m bench.profile nsys --results $(RESULTS) $(ARGS)

ncu: $(READY)
	$(PYTHON) -m bench.profile ncu --results $(RESULTS) $(ARGS)

gpu: $(READY)
	$(PYTHON) -m bench.gpu_run --results $(RESULTS) $(ARGS)

# The wheels of CUDA 12 and 13 do not mix, so another driver gets a new environment.
.venv/.installed-%: pyproject.toml
	python3 -m venv $(if $(filter-out $@,$(wildcard .venv/.installed-*)),--clear) .venv
	.venv/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@

.venv-cupy/.installed: pyproject.toml
	python3 -m venv .venv-cupy
	.venv-cupy/bin/python -m pip install --quiet --editable '.[cuda12,test]' 'cupy-cuda12x>=14.3'
	touch $@
