PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt
# On Linux, PyTorch comes with 3 GB of CUDA unless its CPU build is asked for. `make install CPU_ONLY=` keeps CUDA.
CPU_ONLY ?= $(if $(shell command -v nvidia-smi),,$(filter Linux,$(shell uname)))

.PHONY: install demo lint test bench

install: .venv/installed

# uv knows where the CPU build is. If it cannot get it, the usual build comes.
# mypy cannot follow an editable install, so .venv/source holds links that lay the checkout out as it installs.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(if $(CPU_ONLY),-$(UV) --torch-backend cpu torch)
	$(UV) --compile-bytecode --editable ".[dask,topics,tune,sklearn,dev]"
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
	$(BIN)/cascade-prep weibo --raw data/demo/dump.txt --out data/demo/any-age --window any --until 2016-06-06
	$(BIN)/cascade-train --shards data/demo/any-age --out data/demo/live
	$(BIN)/cascade-predict --run data/demo/live --raw data/demo/dump.txt --until "2016-06-07 12:00" \
		--over 100 --explain --out data/demo/now.csv

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .venv/source && ../bin/mypy --config-file ../../pyproject.toml -p cassubts
	cd .venv/source && ../bin/lint-imports ../../.importlinter

test: lint
	$(BIN)/pytest --numprocesses 2

bench: install
	set -f; $(BIN)/python -m benchmarks $(ONLY)
