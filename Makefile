PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test lint wheel screenshots

install: $(READY)

$(READY): pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	$(BIN)/python -m compileall -q genretui engine
	touch $@

demo: $(READY)
	$(BIN)/genretui run demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

wheel: $(READY)
	$(BIN)/python scripts/check_wheel.py

screenshots: $(READY)
	$(BIN)/python -m scripts.screenshots $(GTZAN)
