# TFX 1.21 has wheels for glibc 2.39 and later; older systems get TFX 1.16.
GLIBC_MINOR := $(shell getconf GNU_LIBC_VERSION 2>/dev/null | cut -d. -f2)
TFX ?= $(shell [ "$(GLIBC_MINOR)" -lt 39 ] 2>/dev/null && echo 1.16 || echo 1.21)
LOCK := requirements/tfx-$(TFX).txt
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .uv/bin/uv)
UV_IF_MISSING := $(filter .uv/%,$(UV))
COMPILE = $(UV) pip compile --quiet pyproject.toml --all-extras --python-version 3.11 \
	--no-header --no-annotate

.PHONY: install demo test test-all test-slow test-kubeflow test-mariadb test-mysql test-manifests \
	test-processes test-flink test-images test-workflow bench ablation lint lock

install: $(VENV)/.tfx-$(TFX)

$(VENV)/.tfx-$(TFX): $(LOCK) pyproject.toml | $(UV_IF_MISSING)
	$(UV) venv --quiet --allow-existing --python 3.11 $(VENV)
	$(UV) pip sync --quiet --compile-bytecode --python $(VENV) $(LOCK)
	$(UV) pip install --quiet --no-deps --python $(VENV) --editable .
	rm -f $(VENV)/.tfx-* && touch $@

.uv/bin/uv:
	$(PYTHON) -m pip install --quiet --target .uv uv

demo: install
	$(BIN)/dinflow demo

# Each folder of tests shares its pipeline runs, so it stays with one worker.
IN_TWO := --numprocesses 2 --dist loadgroup --no-loadscope-reorder

test: install
	$(BIN)/pytest $(IN_TWO) -rsfE

test-slow: install
	$(BIN)/pytest $(IN_TWO) -m slow -rsfE

test-kubeflow: install
	$(BIN)/pytest tests/kubeflow -m 'kubeflow and not mariadb'

# tests/all.sh lists the programs that these need.
test-mariadb test-mysql test-manifests test-processes test-flink test-images: test-%: install
	$(BIN)/pytest tests/kubeflow -m $*

test-workflow:
	actionlint

test-all: install
	MAKE="$(MAKE)" bash tests/all.sh

PEERS ?= benchmarks/.peers

$(PEERS): benchmarks/peers/requirements.txt | $(UV_IF_MISSING)
	$(UV) venv --quiet --allow-existing --python 3.11 $@
	$(UV) pip install --quiet --python $@ --requirements $<
	touch $@

# BENCH names some benchmarks, and LOGS the configs of real logs.
bench: install $(PEERS)
	$(BIN)/python -m benchmarks $(BENCH) --peers $(PEERS) $(addprefix --log ,$(LOGS))

ablation: install
	$(BIN)/python -m benchmarks ablation $(addprefix --log ,$(LOGS))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: | $(UV_IF_MISSING)
	$(COMPILE) --python-platform x86_64-manylinux_2_31 -o requirements/tfx-1.16.txt
	$(COMPILE) --python-platform x86_64-manylinux_2_39 -o requirements/tfx-1.21.txt
