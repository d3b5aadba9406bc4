PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo serve test check format screenshot constraints

demo: $(READY)
	$(BIN)/tracebell demo

serve: $(READY)
	$(BIN)/tracebell serve

test: $(READY)
	$(BIN)/pytest -n auto $(PYTEST_ARGS)

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Needs Chromium.
screenshot: $(READY)
	PYTHONPATH=tests $(BIN)/python scripts/screenshot.py

# Needs uv. Add ARGS=--upgrade to move the pins forward.
constraints:
	uv pip compile pyproject.toml sdk/pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

$(READY): pyproject.toml sdk/pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]' -e ./sdk
	touch $@
