PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: bench conformance demo serve test test-all soak lint format constraints

demo: $(READY)
	@exec $(BIN)/ci-bot demo

serve: $(READY)
	@exec $(BIN)/ci-bot serve --config app.yaml

test: $(READY)
	$(BIN)/pytest -n auto --dist worksteal

test-all: $(READY)
	TEST_THOROUGH=1 $(BIN)/pytest -n auto --dist worksteal

bench: $(READY)
	$(BIN)/python -m compileall -q ci_bot workers
	$(BIN)/python -m $(if $(KONFLATE),bench.beside_konflate,bench) $(ROWS)

soak: $(READY)
	SOAK_REQUESTS=200 $(BIN)/pytest -s tests/service/test_soak.py

RESULTS ?= .conformance
SEED ?= 1
TRIALS = --results $(RESULTS) $(if $(CHARTS),--charts $(CHARTS))

conformance: $(READY)
	$(if $(CONTROLLERS),,$(error Set CONTROLLERS to the folder of Flux's programs: see docs/conformance.md))
ifdef EDITS
	$(BIN)/python -m conformance search --controllers $(CONTROLLERS) $(TRIALS) --edits $(EDITS) --seed $(SEED)
	$(BIN)/python -m conformance judge $(TRIALS) '*-$(SEED)-*-*'
else
	$(BIN)/python -m conformance record --controllers $(CONTROLLERS) $(CASES)
endif

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/python -m scripts.generate_rule_examples
	$(BIN)/ci-bot rules --format markdown > docs/rules.md

# Pins what .venv holds now.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# Every test starts the command, also where Python is told to write no bytecode.
	@$(BIN)/python -m compileall -q ci_bot workers
	@touch $@
