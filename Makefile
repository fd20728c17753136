PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := accuracy peers daemon_load scaling reading formats history prediction_cost alarms campaign handover fstar_study prediction prediction_trust prediction_parts paper_tables

.PHONY: demo test lint bench soak installs

demo: .venv/.run
	$(BIN)/modetrack demo

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.dev node_modules/.done
	node_modules/.bin/eslint daemon/modetrack/web/static
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports --no-cache

# For some only: make bench BENCHMARKS="peers reading". The last two need the F-16 records.
bench: .venv/.dev .venv-peers/.done
	set -e; for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python benchmarks/$$name.py; done

soak: .venv/.dev
	MODETRACK_TESTS_TIMES=20 $(BIN)/pytest tests/service/test_*accidents.py tests/service/test_wire.py tests/conditioning
	$(BIN)/python benchmarks/soak.py
	$(BIN)/python tests/fuzz_files.py

installs: .venv/.dev
	$(BIN)/python scripts/try_installs.py

.venv/.run: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.dev: .venv/.run
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

node_modules/.done: package.json
	npm install --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@

# Apart from .venv, since SysIdentPy needs an older numpy.
.venv-peers/.done: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet -r benchmarks/peers.txt
	touch $@
