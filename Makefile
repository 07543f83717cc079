# Each target sets up .venv first. STACK=onedl chooses the maintained fork; give it its own VENV.
VENV ?= .venv
STACK ?= mmlab
READY := $(VENV)/.ready-$(STACK)

.PHONY: demo test lint install

demo: $(READY)
	$(VENV)/bin/hcl-mm demo

test: $(READY)
	$(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

install: $(READY)

$(READY): pyproject.toml $(wildcard requirements/*.txt) tools/install.sh
	tools/install.sh $(VENV) $(STACK)
	touch $@
