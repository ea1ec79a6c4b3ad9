PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --system-certs --python $(BIN)/python -c constraints.txt
PROTOC := PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -I protos
OPTIONS := $(if $(DATA),--data "$(DATA)") $(if $(filter-out 0 no false,$(PUBLIC)),--public) $(ARGS)
REQUIRE_PYTHON := import sys; found = sys.version_info[:2]; (3, 11) <= found < (3, 15) or sys.exit( \
	"wherenext needs Python 3.11 to 3.14, and $(PYTHON) is %d.%d. " % found + \
	"Name another, as in: make $(or $(MAKECMDGOALS),demo) PYTHON=python3.13")

# uv installs no bytecode. With this set, each new process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo up check test lint protos constraints bench gpu-check chaos soak

demo: .venv/.installed
	@exec $(BIN)/wherenext demo $(OPTIONS)

up: .venv/.installed
	@exec $(BIN)/wherenext up $(OPTIONS)

check: lint
	$(BIN)/pytest -n 2 tests/unit tests/embedded -m 'not slow' $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(OPTIONS)

gpu-check: .venv/.installed
	$(INSTALL) -e '.[gpu]'
	$(INSTALL) --reinstall-package onnxruntime-gpu onnxruntime-gpu
	$(BIN)/python -m benchmarks.gpu $(OPTIONS)

chaos soak: .venv/.installed-dev
	$(BIN)/python -m tests.chaos $@ $(ARGS)

protos: .venv/.installed-dev
	$(PROTOC) --python_out=protos --mypy_out=quiet:protos protos/wherenext/v1/*.proto
	$(PROTOC) --grpc_python_out=protos --mypy_grpc_out=quiet:protos \
		protos/wherenext/v1/events.proto protos/wherenext/v1/recommender.proto

constraints: .venv/.created
	$(BIN)/uv pip compile --system-certs --quiet --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate pyproject.toml -o constraints.txt

# Checks the version before it makes .venv, and replaces a .venv that another version left.
.venv/.created:
	@$(BIN)/python -c '$(REQUIRE_PYTHON)' 2>/dev/null || \
		{ $(PYTHON) -c '$(REQUIRE_PYTHON)' && $(PYTHON) -m venv --clear .venv; }
	$(BIN)/python -m ensurepip >/dev/null
	$(BIN)/python -m pip install --quiet 'uv>=0.14,<0.15'
	@touch $@

.venv/.installed: pyproject.toml constraints.txt | .venv/.created
	$(INSTALL) -e '.[train]'
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) -e '.[train,dev]'
	@touch $@
