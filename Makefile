PYTHON ?= python3
BIN := .venv/bin
SCENARIO ?= v4-pod-all-reduce
# Each core has a worker already, so further threads would only spin.
TEST_SETTINGS := JAX_PLATFORMS=cpu OPENBLAS_NUM_THREADS=1
# These also run with no compiler, where every index is checked.
PLAIN_PYTHON_TESTS := tests/fabric/test_sharing.py tests/fabric/test_links.py -k 'not (8x8 or window or thousands or outgrows)'

.PHONY: run test test-oldest test-newest lint docs reference images notebooks \
	benchmark accuracy-tables benchmark-tables

run: .venv/.base
	$(BIN)/podsim run $(SCENARIO)

test: .venv/.dev
	$(TEST_SETTINGS) $(BIN)/pytest -n auto --dist loadfile
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q $(PLAIN_PYTHON_TESTS)

# The oldest Python on this machine, with the oldest libraries that pyproject.toml allows.
test-oldest: .venv/oldest/bin/python
	$(PYTHON) .ci/versions.py pins > .venv/oldest/pins.txt
	$< -m pip install --quiet --constraint .venv/oldest/pins.txt --editable '.[dev]'
	$(TEST_SETTINGS) $< -m pytest -n auto --dist loadfile --thorough

# The newest Python on this machine, with the newest libraries.
test-newest: .venv/newest/bin/python
	$< -m pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev]'
	$(TEST_SETTINGS) $< -m pytest -n auto --dist loadfile --thorough

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site starts at build/site/docs/index.html. Its sources are docs/ and notebooks/.
docs: .venv/.docs reference
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/doctrees . build/site

reference: .venv/.base
	$(BIN)/python docs/generate.py

images: .venv/.base
	$(BIN)/python docs/images/draw.py

# The server starts here, so that the notebooks' links reach docs/.
notebooks: .venv/.notebooks
	JAX_PLATFORMS=cpu $(BIN)/jupyter lab --LabApp.default_url=/lab/tree/notebooks

benchmark: .venv/.base
	$(BIN)/python benchmarks/peers.py --all

# These write their tables into the docs. For one table, add TABLES=peers, say. `permutations` needs SimGrid.
accuracy-tables: .venv/.base
	$(BIN)/python benchmarks/tables.py $(or $(TABLES),accuracy best dense permutations)

# Run it on a quiet machine.
benchmark-tables: .venv/.base
	$(BIN)/python benchmarks/tables.py $(or $(TABLES),peers commands pods unfolded packets)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%/bin/python:
	"$$($(PYTHON) .ci/versions.py $*)" -m venv .venv/$*

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
