PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --constraint constraints.txt

.PHONY: install targets fuzz test test-fast test-gpu lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[cluster,cuda,transformers,dev]'
	touch $@

# What runs the code for OpenCL, WebGPU, Arm and RISC-V without their hardware. It needs Debian or Ubuntu.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
CROSS := $(foreach machine,$(filter-out $(shell uname -m),aarch64 riscv64),gcc-$(machine)-linux-gnu)
CROSS += $(if $(filter aarch64,$(shell uname -m)),,libc6-dev-arm64-cross) libc6-dev-riscv64-cross
targets: install
	$(SUDO) apt-get update -qq
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
		oclgrind pocl-opencl-icd mesa-vulkan-drivers libvulkan1 libegl1 libegl-mesa0 libgl1-mesa-dri qemu-user $(CROSS)
	$(PIP) --editable '.[targets]'

# TIME=10m stops the campaign; without it, Ctrl-C does. ARGS passes further flags.
fuzz: install
	$(BIN)/mutfuzz fuzz $(if $(TIME),--time $(TIME)) $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# A new test in one of these files runs too, unless it is marked `slow`, uses the `sandbox` fixture or needs a real
# defect. The longest come first, so that the two workers finish together.
FAST_TESTS := \
	tests/test_triage.py::test_the_step_at_fault_is_measured \
	tests/test_smoke.py \
	tests/test_mutation.py \
	tests/test_export.py \
	tests/test_oracle.py \
	tests/test_oracle_elements.py \
	tests/test_corpus.py \
	tests/test_model.py \
	tests/test_sweep.py \
	tests/test_progress.py \
	tests/test_shortcuts.py \
	tests/test_formats.py \
	tests/test_backends.py \
	tests/test_axes.py \
	tests/test_identity.py \
	tests/test_layout.py \
	tests/test_settings.py \
	tests/test_machine.py \
	tests/test_versions.py

test-fast: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m 'not slow' $(FAST_TESTS) $(ARGS)

test-gpu: install
	$(BIN)/pytest -m gpu -rs $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# BENCH names one script of benchmarks/; docs/benchmarks.md lists them.
BENCH ?= campaign
bench: install
	$(PIP) --editable '.[bench]'
	$(BIN)/python -m benchmarks.$(BENCH) $(ARGS)
