# Every target sets up what it needs in .venv, and again when pyproject.toml changes.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

# Arguments for benchmarks/compare.py. ARGS=--help lists them.
ARGS ?=

# Arguments for benchmarks/compare_loops.py.
LOOPS_ARGS ?=

# Arguments for pytest in test-libraries, such as "-k mace".
LIBRARIES_ARGS ?=

# Arguments for pytest. The checks of the matrix that are left out would triple the time.
SANITIZED_TESTS ?= tests/matrix/test_compiled.py \
	-k "not (complex64 or permuted-True or forward_mode or deferred)" tests/sanitized \
	$(patsubst %,tests/backends/cpu/test_%.py,loops regions parallel_tasks) \
	$(patsubst %,tests/backends/native/test_%.py,convolutions eager functions products runtime)

SIDE_BY_SIDE := --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: test test-gpu test-python test-sanitized test-libraries test-pretrained scoreboard demo \
	demo-forces bench lint
.NOTPARALLEL:

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest $(SIDE_BY_SIDE)
	$(BIN)/rushlight run --gpus 2 --no-compile -m pytest $(SIDE_BY_SIDE) tests/acceptance
	$(BIN)/rushlight run --gpus 2 -m pytest $(SIDE_BY_SIDE) tests/acceptance
	$(BIN)/rushlight run --no-compile -m pytest -p tests.backends.cuda.emulation.plugin tests/acceptance -m gpus

# These need a GPU. Each piece takes minutes and logs to GPU_RESULTS as it goes, and the most
# informative come first. If PYTHON has CuPy and pytest, nothing is installed. Otherwise they get
# their own environment, since CuPy would load the CUDA 13 libraries of the dev extra first.
# CUDA=12 is for an older driver or GPU.
CUDA ?= 13
GPU_RESULTS ?= build/gpu
GPU_PIECES := $(addprefix test-gpu-,steps operators acceptance)
.PHONY: $(GPU_PIECES) bench-gpu gpu-environment
imports = $(shell $(PYTHON) -c "import $(1)" 2>/dev/null && echo yes)
GPU_VENV = $(if $(call imports,cupy$(comma) pytest),,$(VENV)/cuda$(CUDA))
GPU_PYTHON = PYTHONPATH=$(CURDIR)/src:$$PYTHONPATH PYTHONUNBUFFERED=1 RUSHLIGHT_TEST_GPU=1 \
	$(if $(GPU_VENV),$(GPU_VENV)/bin/python,$(PYTHON))
GPU_PYTEST = -m pytest --tb=short -rf -o console_output_style=count \
	$(if $(GPU_VENV)$(call imports,xdist),$(SIDE_BY_SIDE))
LOGGED = 2>&1 | tee -a $(GPU_RESULTS)/$@.log
comma := ,
$(GPU_PIECES) bench-gpu: SHELL := bash -o pipefail
$(GPU_PIECES) bench-gpu: gpu-environment

gpu-environment:
	mkdir -p $(GPU_RESULTS)
	$(if $(GPU_VENV),$(PYTHON) -m venv $(GPU_VENV) && $(GPU_VENV)/bin/python -m pip install \
		--quiet --editable ".[cuda$(CUDA)]" hypothesis pytest pytest-xdist)

test-gpu: $(GPU_PIECES)

test-gpu-steps:
	$(GPU_PYTHON) $(GPU_PYTEST) tests/backends/cuda --ignore tests/backends/cuda/test_matrix.py $(LOGGED)

test-gpu-operators:
	RUSHLIGHT_TEST_ALL=1 $(GPU_PYTHON) $(GPU_PYTEST) tests/backends/cuda/test_matrix.py $(LOGGED)

test-gpu-acceptance:
	$(GPU_PYTHON) -m rushlight run $(GPU_PYTEST) tests/acceptance $(LOGGED)
	$(GPU_PYTHON) -m rushlight run --gpus 2 $(GPU_PYTEST) tests/acceptance -m gpus $(LOGGED)

bench-gpu:
	$(GPU_PYTHON) benchmarks/compare.py --device cuda --rounds 1 --together 30 \
		--json $(GPU_RESULTS)/compare.json $(ARGS) $(LOGGED)

# The guards read bytecode, which each version of Python changes.
OTHER_PYTHON ?= python3.14
OTHER_BIN := $(VENV)/other/bin
test-python:
	$(OTHER_PYTHON) -m venv --clear $(VENV)/other
	$(OTHER_BIN)/python -m pip install --quiet --editable . hypothesis pytest pytest-xdist
	$(OTHER_BIN)/python -m pytest $(SIDE_BY_SIDE) tests/compiler/capture/guards \
		$(patsubst %,tests/compiler/capture/test_%.py,dynamic effects)
	$(OTHER_BIN)/rushlight run --gpus 2 -m pytest $(SIDE_BY_SIDE) tests/acceptance

# Needs Linux and GCC.
test-sanitized: $(VENV)/installed-dev
	tests/sanitized/run $(BIN)/python $(SIDE_BY_SIDE) $(SANITIZED_TESTS)

# Published libraries have their own environment, in which every version is pinned.
LIBRARIES := $(VENV)/libraries
test-libraries: $(LIBRARIES)/installed
	$(LIBRARIES)/bin/python -m pytest tests/libraries $(LIBRARIES_ARGS)

$(LIBRARIES)/installed: tests/libraries/requirements.txt
	$(PYTHON) -m venv --clear $(LIBRARIES)
	$(LIBRARIES)/bin/python -m pip install --quiet --no-deps --requirement $< --editable .
	touch $@

test-pretrained: $(VENV)/installed-dev $(VENV)/installed-pretrained
	$(BIN)/python -m pytest tests/pretrained

scoreboard: $(VENV)/installed-dev
	$(BIN)/python benchmarks/scoreboard/scoreboard.py $(SCOREBOARD_ARGS)

demo: $(VENV)/installed-examples
	$(BIN)/rushlight run examples/burgers_pinn.py

demo-forces: $(VENV)/installed-examples
	$(BIN)/rushlight run examples/cluster_forces.py

bench: $(VENV)/installed-bench
	$(BIN)/python benchmarks/compare.py $(ARGS)
	$(BIN)/python benchmarks/compare_loops.py $(LOOPS_ARGS)
	$(BIN)/python benchmarks/calls.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	touch $@

# One stamp for each extra.
$(VENV)/installed-%: pyproject.toml | $(VENV)/created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
