PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo lint test bench

install: .venv/installed

# mypy cannot follow an editable install, so .venv/source holds links that lay the checkout out as it installs.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dask,topics,tune,sklearn,dev]"
	rm -rf .venv/source
	mkdir -p .venv/source/cassubts
	ln -s $(addprefix ../../../,cassubts/__init__.py pipeline model flows) .venv/source/cassubts
	touch $@

demo: install
	$(BIN)/python -m benchmarks.simulate data/demo/dump.txt --cascades 3000
	$(BIN)/python -m benchmarks.simulate data/demo/new.txt --cascades 8 --seed 1 --cut 3600
	$(BIN)/cascade-prep weibo --raw data/demo/dump.txt --out data/demo/shards
	$(BIN)/cascade-train --shards data/demo/shards --out data/demo/run --epochs 15
	$(BIN)/cascade-predict --run data/demo/run --raw data/demo/new.txt --out data/demo/forecast.csv

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .venv/source && ../bin/mypy --config-file ../../pyproject.toml -p cassubts
	cd .venv/source && ../bin/lint-imports ../../.importlinter

test: lint
	$(BIN)/pytest --numprocesses 2

bench: install
	$(BIN)/python -m benchmarks $(ONLY)
