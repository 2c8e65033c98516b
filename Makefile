PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet
export PATH := $(CURDIR)/$(BIN):$(PATH)
KERNEL_SOURCES := $(shell find pyx -type f)

.PHONY: build demo test test-oldest test-encoder lint docs site clean

build: $(VENV)/built

demo: build
	recipes/demo/run.sh

test: build $(VENV)/with-test
	$(BIN)/pytest -q -n auto

# The same tests, with each dependency at the lower bound that pyproject.toml gives it.
test-oldest: build $(VENV)/with-test $(VENV)/oldest/installed
	PYTHONPATH=$(CURDIR)/$(VENV)/oldest $(BIN)/pytest -q -n auto

# The tests that `make test` skips. This installs PyTorch and downloads the smallest Whisper.
test-encoder: build $(VENV)/with-test $(VENV)/encoder
	LOGLIN_TEST_ENCODER=openai/whisper-tiny $(BIN)/pytest -q tests/features/test_encoder.py

lint: build site $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter %.pyx %.pxd %.pxi,$(KERNEL_SOURCES))
	$(BIN)/shellcheck --external-sources .ci/run $(shell find data recipes tests -name "*.sh")
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: build
	$(BIN)/python -m docs.make_commands
	$(BIN)/python -m docs.make_reference

site: $(VENV)/with-site
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/site
	@echo "Open build/site/docs/index.html"

clean:
	rm -rf $(VENV) build toolkit/*.egg-info
	find toolkit -name '*.so' -delete

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install 'pip>=25.1'
	touch $@

$(VENV)/built: $(VENV)/created pyproject.toml setup.py $(KERNEL_SOURCES)
	@echo "Building the kernels; this takes a few minutes."
	$(PIP) install --editable '.[audio,graph,plot]'
	touch $@

$(VENV)/encoder: $(VENV)/built
	$(PIP) install --editable '.[encoder]'
	touch $@

$(VENV)/with-%: $(VENV)/created pyproject.toml
	$(PIP) install --group $*
	touch $@

$(VENV)/oldest/installed: $(VENV)/created pyproject.toml
	rm -rf $(@D)
	$(BIN)/python tests/oldest.py >$(VENV)/oldest.txt
	$(PIP) install --target $(@D) --requirement $(VENV)/oldest.txt
	touch $@
