# `make book` and `make test` do all the set-up. They need Python 3.11 or later.
PYTHON ?= python3
PROFILE ?= quick
RUN := .venv/bin/python -m
# pip would compile on one core, and the packages' own tests too. A few files are not valid Python.
COMPILE := $(RUN) compileall -qq -j 0 -x '/tests/' .venv/lib 2>/dev/null || true

.PHONY: book test lint test-book times

book: .venv/.book
	$(RUN) invlab book --profile $(PROFILE)

test: .venv/.dev
	$(MAKE) -j 2 lint test-book
	$(RUN) pytest -n 2 --dist worksteal

lint: .venv/.dev
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy

# The book that tests/book reads. Your own downloads and cache must not change its verdicts.
test-book: .venv/.dev
	INVLAB_DATA=_build/test/data INVLAB_CACHE=_build/test/cache $(RUN) invlab book --out _build/test

# What the chapters took in that build. It orders them, and gives the progress bar its estimate.
times: test-book
	INVLAB_DATA=_build/test/data INVLAB_CACHE=_build/test/cache $(RUN) invlab.publish.schedule

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.book: .venv/pyvenv.cfg pyproject.toml requirements.txt
	$(RUN) pip install --quiet --no-compile -c requirements.txt -e .
	$(COMPILE)
	touch $@

.venv/.dev: .venv/pyvenv.cfg pyproject.toml requirements.txt
	$(RUN) pip install --quiet --no-compile -c requirements.txt -e ".[dev]"
	$(COMPILE)
	touch .venv/.book $@
