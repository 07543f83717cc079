# Each target sets up .venv first. STACK=onedl chooses the maintained fork; give it its own VENV.
VENV ?= .venv
STACK ?= mmlab
PROJECTS ?= mmaction mmseg mmdet
READY := $(VENV)/.ready-$(STACK)

.PHONY: demo docs test test-projects test-cuda lint install

demo: $(READY)
	$(VENV)/bin/hcl-mm demo

docs: $(READY)
	$(VENV)/bin/mkdocs build --strict

test: $(READY)
	$(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

# MMDetection needs micromamba, for a compiled MMCV. PROJECTS=mmseg runs one.
test-projects: $(READY)
	$(foreach project,$(PROJECTS),tools/test_project.sh $(VENV) $(project) $(PYTEST_ARGS) &&) true

test-cuda: $(READY)
	$(VENV)/bin/python tools/check_cuda.py

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

install: $(READY)

$(READY): pyproject.toml $(wildcard requirements/*.txt) tools/install.sh
	tools/install.sh $(VENV) $(STACK)
	touch $@
