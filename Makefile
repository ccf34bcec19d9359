# Everything runs in .venv, which the first call makes.
PYTHON ?= python3
DEVICE ?= cuda
GPU_PYTHON_VERSION ?= 3.12
DATA ?= $(or $(TORCHSAL_DATA),data)
EFFORT ?= 1
BIN := .venv/bin
SOURCES := $(shell find csrc -type f) setup.py

.PHONY: demo test test-kernels test-packaging test-pretrained test-old-nvcc test-floors lint weights accuracy bench gpu-wheels gpu-check

.venv/.installed: pyproject.toml $(SOURCES)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip "setuptools>=77.0.3"
	$(BIN)/pip install --quiet torch torchvision
	$(BIN)/pip install --quiet --no-build-isolation --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps trackeval  # It asks for a second OpenCV.
	touch $@

demo: .venv/.installed
	$(BIN)/torchsal demo

# The stream server that the tests of live sources start, and what drives Firefox in those of the report.
.venv/tools: | .venv/.installed
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge mediamtx=1.17 geckodriver

# Without those, from `make .venv/tools` or on the PATH, the tests that need them are skipped.
test: .venv/.installed
	PATH="$$PATH:$(CURDIR)/.venv/tools/bin" OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile -p no:benchmark -m "not kernels and not packaging and not pretrained"

test-kernels test-packaging test-pretrained: .venv/.installed
	$(BIN)/pytest -q -m $(@:test-%=%)

# The oldest nvcc that the kernels support, from conda-forge.
.venv/old-nvcc: | .venv/.installed
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge \
		cuda-nvcc-impl=12.0 cuda-cudart-dev=12.0 cuda-cudart-static=12.0

test-old-nvcc: .venv/.installed .venv/old-nvcc
	CUDA_HOME=$(CURDIR)/.venv/old-nvcc $(BIN)/pytest -q -m kernels -k "library_builds"

# Every `>=` of pyproject.toml as `==`, on a copy of the source, so that the kernels are built for that torch too.
test-floors:
	$(PYTHON) -m venv .floors
	grep -oE '"[A-Za-z-]+(\[[a-z]+\])?>=[0-9.]+"' pyproject.toml | tr -d '"' | sed 's/\[.*\]//; s/>=/==/' > .floors/floors.txt
	.floors/bin/pip install --quiet --requirement .floors/floors.txt
	rm -rf .floors/source && mkdir .floors/source
	git ls-files --cached --others --exclude-standard | tar -c --ignore-failed-read -T - | tar -x -C .floors/source
	.floors/bin/pip install --quiet --constraint .floors/floors.txt --no-build-isolation --editable ".floors/source[test]"
	cd .floors/source && ../bin/pytest -q -m "not kernels and not packaging"

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Refits the weights that ship, from the present ones, and prints their scores on held-out clips. See docs/training.md.
weights: .venv/.installed
	$(BIN)/python -m torchsal.training.fusion "$(DATA)" --effort $(EFFORT)
	$(BIN)/python -m torchsal.training.embedding "$(DATA)" --effort $(EFFORT)
	$(BIN)/python -m torchsal.training.interpolation "$(DATA)" --effort $(EFFORT)
	$(BIN)/python -m torchsal.training.tracker "$(DATA)"
	$(BIN)/python -m torchsal.training.objects "$(DATA)" --effort $(EFFORT)

accuracy: .venv/.installed
	$(BIN)/pip install --quiet --no-deps trackers  # For ByteTrack. It asks for a second OpenCV.
	$(BIN)/python -m bench.accuracy
	$(BIN)/python -m bench.paper
	$(BIN)/python -m bench.tracking
	$(BIN)/python -m bench.objects $(if $(wildcard out/objects/objects-b.pt),--folds out/objects)
	$(BIN)/python -m bench.counting

# The contrib build of OpenCV would overwrite the plain one, so the peers get a folder of their own.
.peers: | .venv/.installed
	$(BIN)/pip install --quiet --target $@ opencv-contrib-python-headless cython
	-PYTHONPATH=$(CURDIR)/$@ $(BIN)/pip install --quiet --target $@ --no-deps --no-build-isolation fast-slic
	-$(BIN)/pip install --quiet --target $@ --no-deps --no-build-isolation torch-linear-assignment

bench: .venv/.installed .peers
	$(BIN)/pytest -q bench

# Run this where there is a network, and take .wheels along. These are what GPU images often lack, then
# the peer of `assign`, and the weights of DINOv2 and SAM 2.
gpu-wheels: .venv/.installed
	rm -rf .wheels
	$(PYTHON) -m pip download --quiet --no-deps --only-binary=:all: --dest .wheels --python-version $(GPU_PYTHON_VERSION) \
		$(patsubst %,--platform manylinux%_x86_64,_2_28 _2_27 _2_24 _2_17 2014) av PythonCDT kornia kornia-rs shapely \
		torch-linear-assignment
	-HF_HUB_CACHE=.wheels/hub $(BIN)/python -c 'from torchsal.models import build_model; build_model(features="dinov2", refine="sam2")'

# Uses the packages that $(PYTHON) already has, and .wheels, so that it needs no network.
gpu-check:
	$(PYTHON) -m bench.gpu_check --device $(DEVICE) $(if $(CLIP),--clip "$(CLIP)")
