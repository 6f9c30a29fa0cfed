PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLER ?= $(BIN)/python -m pip install --quiet
INSTALL := $(INSTALLER) --constraint constraints.txt --editable

# Tests and benchmarks start hundreds of processes, and each would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench pins

demo: $(VENV)/.product
	$(BIN)/crowdrec serve --demo

# The workers fill the cores, so idle BLAS threads would only spin.
test: $(VENV)/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
		--no-loadscope-reorder $(PYTEST)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

# Needs uv.
pins:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

.env:
	umask 077 && $(PYTHON) -c "import secrets; [print(f'{name}={secrets.token_hex(24)}') \
		for name in ('CROWDREC_API_KEY', 'POSTGRES_PASSWORD', 'REDIS_PASSWORD')]" > $@

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'CrowdRec needs Python 3.11 or newer')"
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.product: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) . && touch $@

$(VENV)/.test: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) ".[test,s3,ray]" && touch $@

$(VENV)/.bench: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) ".[bench]" && touch $@
