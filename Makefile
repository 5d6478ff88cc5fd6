PYTHON ?= python3
BIN := .venv/bin
NIDS_DATA ?= ../shared
INSTALLED := .venv/.installed

.PHONY: demo test lint wheel fuzz benchmark models

demo: $(INSTALLED)  ## status 1 means findings, which is what the sample is for
	$(BIN)/nids scan samples/attacks.pcap || [ $$? -eq 1 ]

test: $(INSTALLED)
	NIDS_DATA=$(NIDS_DATA) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: $(INSTALLED)
	bash .ci/check-wheel

fuzz: $(INSTALLED)
	$(BIN)/python -m tests.fuzz

benchmark: $(INSTALLED)
	NIDS_DATA=$(NIDS_DATA) $(BIN)/python -m tests.benchmarks

models: models/default models/sage-transformer models/ccnn-bilstm

.PHONY: models/default models/sage-transformer models/ccnn-bilstm
# Status 3 is expected: one of the networks has protocol logs that outlast its conn log.
models/default models/sage-transformer models/ccnn-bilstm: $(INSTALLED)
	$(BIN)/nids train $(NIDS_DATA)/corpus/manifest.csv $(NIDS_DATA)/networks/manifest.csv --config $@/recipe.toml \
		--cross-validate --keep-folds .cache/folds/$(@F) $(if $(findstring default,$@),,--no-trees) --cache .cache/training \
		--out $@ --force || [ $$? -eq 3 ]

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[train,cluster,dev]"
	touch $@
