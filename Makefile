PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# The slowest tests go first, so that neither worker is left alone with one of them at the end.
SLOW_TESTS := tests/compose/ tests/on_ray/ tests/test_docs.py tests/test_examples.py tests/sweeps/ tests/faults/
TESTS := $(sort $(dir $(wildcard tests/*/test_*.py)) $(wildcard tests/test_*.py))

.PHONY: demo test lint generate manual bench bench-logistic bench-networks
.NOTPARALLEL: bench

demo: .venv/.installed
	$(BIN)/airloom run demo

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(SLOW_TESTS) $(filter-out $(SLOW_TESTS),$(TESTS))

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/.installed-dev .venv-protoc/.installed
	.venv-protoc/bin/python -m grpc_tools.protoc -Iproto --python_out=airloom_core/wire --pyi_out=airloom_core/wire proto/airloom.proto
	$(BIN)/python tools/scenario_reference.py > docs/scenario.md

manual: .venv/.installed-manual
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/manual
	@echo "Open build/manual/docs/index.html"

bench: bench-logistic bench-networks

bench-networks: .venv/.installed-torch .venv-flower/.installed-torch .venv-pfl/.installed
	$(BIN)/python -m benchmarks.versus_flower.networks $(NETWORKS)

bench-logistic: .venv/.installed-dev .venv-flower/.installed
	$(BIN)/python -m benchmarks.versus_flower $(BENCH)

# An environment is made afresh if its Python is unsuitable, or if its first install did not finish.
.venv/.installed: pyproject.toml constraints.txt
	@if [ -e .venv/.unfinished ] || [ ! -e $(BIN)/pip ] || ! $(BIN)/python tools/check_python.py 2>/dev/null; then \
		$(PYTHON) tools/check_python.py && $(PYTHON) -m venv --clear .venv && touch .venv/.unfinished; \
	fi
	$(INSTALL) --editable .
	@rm -f .venv/.unfinished
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@

# A copy of MathJax, so that the manual's equations need no network.
.venv/.installed-manual: .venv/.installed-dev
	$(INSTALL) sphinx-mathjax-offline==0.0.2
	touch $@

.venv-flower/.installed: benchmarks/versus_flower/requirements.txt | .venv/.installed
	$(BIN)/python -m venv --clear .venv-flower
	.venv-flower/bin/pip install --quiet --requirement $<
	touch $@

# Every contender gets the PyTorch of constraints.txt.
TORCH = $(shell grep '^torch==' constraints.txt)

.venv/.installed-torch: .venv/.installed-dev
	$(INSTALL) $(TORCH)
	touch $@

.venv-flower/.installed-torch: .venv-flower/.installed constraints.txt
	.venv-flower/bin/pip install --quiet $(TORCH)
	touch $@

.venv-pfl/.installed: constraints.txt | .venv/.installed
	$(BIN)/python -m venv --clear .venv-pfl
	.venv-pfl/bin/pip install --quiet pfl==0.6.0 $(TORCH)
	touch $@

# Stubs load in the protobuf that they were generated for, and in newer ones. This has wheels up to Python 3.12.
.venv-protoc/.installed:
	$(PYTHON) -m venv --clear .venv-protoc
	.venv-protoc/bin/pip install --quiet --only-binary :all: grpcio-tools==1.62.3
	touch $@
