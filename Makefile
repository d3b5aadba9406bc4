PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
APART := tests/e2e tests/backends tests/faults
# A file stays on one worker, so that its server starts once. xdist's own order would leave the longest tests till last.
BY_FILE := --dist loadfile --no-loadscope-reorder

.PHONY: demo serve test test-e2e test-backends test-faults test-servers check format bench screenshot constraints

demo: $(READY)
	$(BIN)/tracebell demo $(ARGS)

serve: $(READY)
	$(BIN)/tracebell serve $(ARGS)

# Many tests start a process, and each would compile the source anew where Python is told to keep no bytecode.
test test-e2e test-backends test-faults test-servers: export PYTHONDONTWRITEBYTECODE =

test: $(READY)
	$(BIN)/pytest -n auto --dist worksteal $(addprefix --ignore=,$(APART)) $(PYTEST_ARGS)

# Needs Chromium and PostgreSQL's programs.
test-e2e: $(READY)
	$(BIN)/pytest -n auto $(BY_FILE) tests/e2e $(PYTEST_ARGS)

# Needs PostgreSQL's programs. Each backend is one process, which starts a server of its own.
test-backends: $(READY)
	$(MAKE) -j2 on-postgresql on-clickhouse

on-%: $(READY)
	$(BIN)/pytest --backend $* tests/stores tests/backends/$* $(if $(filter postgresql,$*),tests/db) $(PYTEST_ARGS)

test-faults: $(READY)
	$(BIN)/pytest -n 2 $(BY_FILE) tests/faults $(PYTEST_ARGS)

# Both in one run, so that no worker waits for the other in between.
test-servers: $(READY)
	$(BIN)/pytest -n 2 $(BY_FILE) tests/faults tests/e2e $(PYTEST_ARGS)

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# About 25 minutes. PARTS=peers or PARTS=stores runs the further parts: see docs/performance.md.
bench: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(PARTS)

# Needs Chromium.
screenshot: $(READY)
	PYTHONPATH=tests $(BIN)/python scripts/screenshot.py

# Needs uv. Add ARGS=--upgrade to move the pins forward.
constraints:
	uv pip compile pyproject.toml sdk/pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

# pip would compile on one core, and the packages' own tests too. As for pip, a file that does not compile is no error.
$(READY): pyproject.toml sdk/pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt -e '.[dev]' -e ./sdk
	$(BIN)/python -m compileall -qq -j0 -x '/tests?/' .venv/lib || true
	touch $@
