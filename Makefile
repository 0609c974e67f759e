PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# Packages are compiled as they are first imported, and many tests start the command afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test slow lint schema

demo: $(READY)
	$(BIN)/tcomp check samples/mlp.mlir
	$(BIN)/python samples/mlp.py

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

slow: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal --durations=10 tests/slow/*.py src/tcomp/frontend/torch/*.py src/tcomp/frontend/torch/archive/*.py

lint: $(READY)
	$(BIN)/pip install -q -e '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schema:
	flatc --python --gen-onefile --gen-object-api -o src/tcomp/binary src/tcomp/binary/schema.fbs

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -e '.[test]'
	touch $@
