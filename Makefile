PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-corpus test-lab test-kafka kafka test-bounds test-wheel lint fuzz bench model held-out clean

demo: .venv/.sensor
	$(BIN)/flowguard run demo/demo.pcap.gz --table

test: .venv/.everything
	$(BIN)/pytest -m "not corpus and not lab and not kafka"

test-corpus: .venv/.everything
	$(BIN)/pytest -m "corpus and not lab"

test-lab: .venv/.everything
	$(BIN)/pytest -m lab

test-kafka: .venv/.everything
	$(BIN)/pytest -m kafka

kafka: .venv/.everything
	$(BIN)/python -m tests.kafka.broker

# Compiled code checks no bounds, so run it once with the checks on.
test-bounds: .venv/.everything
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -m "not corpus and not lab and not kafka" --ignore tests/lab --ignore tests/trainer

test-wheel: | $(BIN)/python
	.ci/wheel

lint: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

fuzz: .venv/.everything
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m tests.fuzz.captures --seconds 600
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m tests.fuzz.logs --seconds 600

bench: .venv/.everything
	$(BIN)/python -m benchmarks.suite

# The shipped model and its figures (docs/model-card.md). MQTTset's terms forbid commercial use.
PUBLIC ?= ../shared/data/traffic
MADE ?= build/corpus
OFFICES := $(foreach seed,2 3 4,$(MADE)/office-$(seed).pcap)
OWN_DATA := $(MADE)/lab-live/MANIFEST.tsv $(MADE)/lab-synthetic/MANIFEST.tsv $(OFFICES)
TRAINING := --corpus $(MADE)/lab-live --corpus $(MADE)/lab-synthetic $(OFFICES:%=--benign %) --hold-out mqttset

model: $(OWN_DATA) | .venv/.everything
	$(BIN)/flowguard train --corpus $(PUBLIC) $(TRAINING) --out flowguard/model/shipped.model --report build/report

held-out: $(OWN_DATA) | .venv/.everything
	$(BIN)/python -m benchmarks.held_out $(PUBLIC) $(TRAINING)

$(MADE)/lab-live/MANIFEST.tsv: | .venv/.everything
	$(BIN)/python -m lab.live $(@D)

$(MADE)/lab-synthetic/MANIFEST.tsv: | .venv/.everything
	$(BIN)/python -m lab.synthetic corpus $(@D) --scale 5

$(MADE)/office-%.pcap: | .venv/.everything
	mkdir -p $(@D)
	$(BIN)/python -m lab.synthetic office $@ --seed $* --hosts 80

clean:
	rm -rf .venv build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.sensor: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[train,nfstream,dev]"
	touch $@ .venv/.sensor
