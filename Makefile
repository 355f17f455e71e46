PYTHON ?= python3.15
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test lint wheel bench gpu screenshots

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

# The peers ask for an older soxr, so they get an environment of their own.
bench: $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/bench
	$(BIN)/uv pip install --quiet --python .venv/bench --compile-bytecode --editable '.[dev]' --group peers
	.venv/bench/bin/python -m benchmarks $(CASES) $(if $(GTZAN),--gtzan $(GTZAN)) $(if $(FMA),--fma $(FMA))

gpu: $(READY)
	$(BIN)/pytest -m gpu --numprocesses 4 tests/gpu
	$(BIN)/python -m benchmarks.gpu

screenshots: $(READY)
	$(BIN)/python -m scripts.screenshots $(GTZAN)
