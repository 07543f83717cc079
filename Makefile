# Each target sets up .venv first. STACK=onedl chooses the maintained fork; give it its own VENV.
VENV ?= .venv
STACK ?= mmlab
PROJECTS ?= mmaction mmseg mmdet
export DENO_NO_UPDATE_CHECK = 1
READY := $(VENV)/.ready-$(STACK)

.PHONY: demo docs test test-projects test-stock test-cuda lint install

demo: $(READY)
	$(VENV)/bin/hcl-mm demo

docs: $(READY)
	$(VENV)/bin/mkdocs build --strict

test: $(READY)
	$(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

# MMDetection needs micromamba, for a compiled MMCV. PROJECTS=mmseg runs one.
test-projects: $(READY)
	$(foreach project,$(PROJECTS),tools/test_project.sh $(VENV) $(project) $(PYTEST_ARGS) &&) true

# One of MMPretrain's configs for each model family. PYTEST_ARGS=--stepwise goes on from the last failure.
test-stock: $(READY)
	HCL_MM_ALL_STOCK=1 $(VENV)/bin/python -m pytest -q tests/apis/test_stock_configs.py $(PYTEST_ARGS)

test-cuda: $(READY)
	$(VENV)/bin/python tools/check_cuda.py

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/deno lint
	$(VENV)/bin/deno fmt --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

install: $(READY)

$(READY): pyproject.toml $(wildcard requirements/*.txt) tools/install.sh
	tools/install.sh $(VENV) $(STACK)
	touch $@
