# Everything is installed into $(VENV), from wheels. Only Python 3.14 or newer and make are needed.
# Python 3.14 comes first, because onnxruntime has no build for 3.15. Each interpreter is also tried from /, because
# pyenv rejects them in this directory if the version in .python-version is not installed.
PYTHON ?= $(shell for name in python3.14 python3 python3.15; do for directory in . /; do \
	(cd $$directory && $$name -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)') 2>/dev/null \
	&& exit; done; done)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --only-binary :all: --constraint constraints.txt --editable
INSTALL_INPUTS := pyproject.toml setup.cfg constraints.txt
# Two workers with one thread each; tests of one file share fixtures, so they stay together.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: demo install install-neural test lint test-bounds test-install constraints print-python

demo: install  ## Generate a synthetic site, train, and track an unseen clip; writes demo/tracks.mp4
	$(BIN)/sitecascade demo $(ARGS)

install: $(VENV)/.installed

install-neural: $(VENV)/.installed-dev  ## Add PyTorch, which enables tests/neural
	$(INSTALL) ".[neural]"

test: $(VENV)/.installed-dev  ## Tests that need a missing extra are skipped, and listed with its name
	$(PYTEST) $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-bounds: $(VENV)/.installed-dev  ## The kernels with bounds checks, compiled into a separate cache
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/build/bounds \
		$(PYTEST) $(or $(ARGS),tests/features tests/cascade tests/embedding)

test-install: $(VENV)/.installed-dev  ## The demo outside the checkout, unconstrained; ARGS=wheel or ARGS=git runs one source
	PATH="$(abspath $(BIN)):$$PATH" .ci/installs $(ARGS)

constraints: | $(BIN)/pip  ## Pin the latest releases, for every extra, platform and supported Python
	$(BIN)/pip install --quiet --only-binary :all: --upgrade uv
	$(BIN)/uv pip compile pyproject.toml --quiet --upgrade --all-extras --universal --python-version 3.14 \
		--only-binary :all: --no-annotate --custom-compile-command "make constraints" --output-file constraints.txt

print-python:
	@echo "$(PYTHON)"

$(BIN)/pip:
	"$(or $(PYTHON),$(error Python 3.14 or newer was not found; pass PYTHON=/path/to/python))" -m venv $(VENV)

$(VENV)/.installed: $(INSTALL_INPUTS) | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: $(INSTALL_INPUTS) | $(BIN)/pip
	$(INSTALL) ".[onnx,dask,label,dev]"
	touch $@ $(VENV)/.installed
