PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint generate bench

demo: .venv/.installed
	$(BIN)/airloom run demo

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/.installed-dev
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=airloom_core/wire --pyi_out=airloom_core/wire proto/airloom.proto
	$(BIN)/python tools/scenario_reference.py > docs/scenario.md

bench: .venv/.installed-dev .venv-flower/.installed
	$(BIN)/python -m benchmarks.versus_flower $(BENCH)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@

.venv-flower/.installed: benchmarks/versus_flower/requirements.txt
	$(PYTHON) -m venv .venv-flower
	.venv-flower/bin/pip install --quiet --requirement $<
	touch $@
