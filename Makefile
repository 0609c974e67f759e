PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint schema

demo: $(READY)
	$(BIN)/tcomp check samples/mlp.mlir
	$(BIN)/python samples/mlp.py

test: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto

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
	$(BIN)/pip install -q -e '.[test]'
	touch $@
