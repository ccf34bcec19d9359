# Everything runs in .venv, which the first call makes.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find csrc -type f) setup.py

.PHONY: demo test test-kernels test-packaging test-pretrained lint accuracy bench gpu-check

.venv/.installed: pyproject.toml $(SOURCES)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip "setuptools>=77"
	$(BIN)/pip install --quiet torch torchvision
	$(BIN)/pip install --quiet --no-build-isolation --editable ".[dev]"
	touch $@

demo: .venv/.installed
	$(BIN)/torchsal demo

test: .venv/.installed
	$(BIN)/pytest -q -m "not kernels and not packaging and not pretrained"

test-kernels test-packaging test-pretrained: .venv/.installed
	$(BIN)/pytest -q -m $(@:test-%=%)

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

accuracy: .venv/.installed
	$(BIN)/python -m bench.accuracy
	$(BIN)/python -m bench.tracking

# The contrib build of OpenCV would overwrite the plain one, so the peers get a folder of their own.
.peers: | .venv/.installed
	$(BIN)/pip install --quiet --target $@ opencv-contrib-python-headless cython
	-PYTHONPATH=$(CURDIR)/$@ $(BIN)/pip install --quiet --target $@ --no-deps --no-build-isolation fast-slic
	-$(BIN)/pip install --quiet --target $@ --no-deps --no-build-isolation torch-linear-assignment

bench: .venv/.installed .peers
	$(BIN)/pytest -q bench

# Uses the packages that $(PYTHON) already has, so that it needs no network.
gpu-check:
	PYTHON=$(PYTHON) bench/gpu_check.sh
