# With PYTHON=python3, every target uses that interpreter as it is and installs nothing.
# Otherwise the first target to run makes .venv, with CuPy if there is an NVIDIA driver.

RESULTS ?= results
JOBS ?= auto

ifdef PYTHON
READY :=
else
PYTHON := .venv/bin/python
# A CUDA 13 driver runs CUDA 12 programs too, so one extra serves every supported driver.
EXTRAS := test,lint$(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda12)
READY := .venv/.installed-$(EXTRAS)
endif

C_FILES := $(wildcard kernels/*/*.cu kernels/*/*.cuh cholsolve/emulator/*.cpp \
	cholsolve/emulator/*.h tests/kernels/*.cu)
CLANG_FORMAT := $(PYTHON) -c 'import clang_format; clang_format.clang_format()'

.PHONY: run test lint format sweep counts bench tune profile ncu gpu

run: $(READY)
	$(PYTHON) -m cholsolve $(FILE)

test: $(READY)
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n $(JOBS) --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(READY)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

format: $(READY)
	$(PYTHON) -m ruff format .
	$(CLANG_FORMAT) -i $(C_FILES)

sweep counts: $(READY)
	$(PYTHON) -m bench.$@ $(ARGS)

bench: $(READY)
	$(PYTHON) -m bench.race --results $(RESULTS) $(ARGS)

tune: $(READY)
	$(PYTHON) -m bench.tune --results $(RESULTS) $(ARGS)

profile: $(READY)
	$(PYTHON) -m bench.profile nsys --results $(RESULTS) $(ARGS)

ncu: $(READY)
	$(PYTHON) -m bench.profile ncu --results $(RESULTS) $(ARGS)

gpu: $(READY)
	$(PYTHON) -m bench.visit --results $(RESULTS) $(ARGS)

.venv/.installed-%: pyproject.toml
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@
