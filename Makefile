PYTHON ?= python3.15
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test lint wheel bench gpu gpu-wheels screenshots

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

# The peers' own bounds are overridden, so they get an environment of their own.
bench: $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/bench
	$(BIN)/uv pip install --quiet --python .venv/bench --compile-bytecode --editable '.[dev]' --group peers \
		--overrides benchmarks/peer-overrides.txt
	.venv/bench/bin/python -m benchmarks $(CASES) $(if $(GTZAN),--gtzan $(GTZAN)) $(if $(FMA),--fma $(FMA))

gpu: $(READY)
	$(BIN)/python scripts/check_gpu.py

# What a GPU host lacks. It has Python 3.12, torch, timm, transformers, the scientific libraries and pytest.
GPU_HOST := --dest .gpu-wheels --only-binary :all: --python-version 3.12 \
	$(foreach glibc,2_28 2_27 2_24 2_17,--platform manylinux_$(glibc)_x86_64) --platform manylinux2014_x86_64
gpu-wheels: $(READY)
	rm -rf .gpu-wheels
	$(BIN)/python -m pip download --quiet $(GPU_HOST) pydantic cffi
	$(BIN)/python -m pip download --quiet $(GPU_HOST) --no-deps \
		av decorator librosa mutagen platformdirs pooch pyloudnorm pytest-asyncio soundfile soxr tinydb tomli-w

screenshots: $(READY)
	$(BIN)/python -m scripts.screenshots $(GTZAN)
