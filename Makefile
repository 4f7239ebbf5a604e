# uv builds .venv, and fetches the Python of .python-version where the machine lacks it.
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: install run test soak lock

install: .venv/.installed

run: install
	@$(BIN)/antiphon serve

test: install .venv/.installed-dev tests/js/node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -m "not soak"

soak: install .venv/.installed-dev
	$(BIN)/pytest -m soak

lock: $(UV)
	$(UV) pip compile --quiet --universal --upgrade --python-version 3.14 --no-header --no-annotate \
		--group dev pyproject.toml --output-file requirements.lock

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.installed: pyproject.toml requirements.lock .python-version | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --python .venv --compile-bytecode --constraints requirements.lock --editable .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(UV) pip install --python .venv --compile-bytecode --constraints requirements.lock --group dev
	@touch $@

tests/js/node_modules: tests/js/package-lock.json
	cd tests/js && npm ci
	@touch $@
