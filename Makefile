# uv builds .venv, and fetches the Python of .python-version where the machine lacks it.
UV := .tools/bin/uv
BIN := .venv/bin
NODE_BIN := sdk_js/node_modules/.bin
FRAMEWORKS := livekit pipecat
STATIC := api/antiphon/api/console/static
BIOME := $(NODE_BIN)/biome check --error-on-warnings --indent-style space --line-width 100 \
	sdk_js/src sdk_js/test $(STATIC)/*.* tests/browser examples/browser

.PHONY: install install-native run sdk soak lock frameworks llama helm deploy-tools lint
.PHONY: test test-tools test-js test-light test-computed test-spoken

install: .venv/.installed

install-native: install
	$(UV) pip install --python .venv --constraints requirements.lock --editable ".[native]"

run: install
	@$(BIN)/antiphon serve

test: test-tools
	$(MAKE) --jobs 3 --no-print-directory test-light lint test-computed
	$(MAKE) --no-print-directory test-spoken

test-tools: install .venv/.installed-dev tests/js/node_modules sdk_js/node_modules frameworks

lint: test-js
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	nice -n 19 $(BIN)/mypy

# tests/lanes.py says which tests each has.
test-light test-spoken:
	$(BIN)/pytest -m "$(@:test-%=%) and not soak"

# On one thread: a model's second thread would only spin while the other lane has its core.
test-computed:
	PYTHON_CPU_COUNT=1 OMP_NUM_THREADS=1 nice -n 19 $(BIN)/pytest -m "computed and not soak"

test-js: sdk_js/node_modules
	$(BIOME)
	@fresh=$$(mktemp -d) && trap 'rm -rf $$fresh' EXIT && $(NODE_BIN)/tsc -p sdk_js --outDir $$fresh \
		&& { diff -rq $$fresh sdk_js/dist \
		|| { echo "The compiled browser client is out of date. Run: make sdk"; exit 1; }; }
	$(NODE_BIN)/tsc -p sdk_js/tsconfig.playground.json
	node --test --test-reporter=dot sdk_js/test/*.test.js tests/browser/*.test.js

# The output is committed: npm installs dist/ with no script, and the server needs no Node.js.
sdk: sdk_js/node_modules
	$(BIOME) --write
	rm -rf sdk_js/dist
	$(NODE_BIN)/tsc -p sdk_js

soak: install .venv/.installed-dev frameworks
	$(BIN)/pytest -m soak

lock: $(UV)
	$(UV) pip compile --quiet --universal --upgrade --python-version 3.14 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml --output-file requirements.lock
	for name in $(FRAMEWORKS); do \
		$(UV) pip compile --quiet --universal --upgrade --python-version 3.14 --no-header \
			--no-annotate tests/frameworks/$$name.in --output-file tests/frameworks/$$name.lock || exit; \
	done

# Their pins clash with ours, so each has its own environment.
frameworks: $(FRAMEWORKS:%=.tools/%/.installed)

# Without it, or a llama-server on PATH, the test with a real backend is skipped.
llama: .tools/llama/bin/llama-server

.tools/llama/bin/llama-server:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/llama" --override-channels \
		--channel conda-forge 'llama.cpp>=9222' $(if $(filter Linux,$(shell uname)),'llama.cpp=*=cpu*')

# Without these, or the same programs on PATH, the tests of deploy/ are skipped.
helm: .tools/helm/bin/helm
deploy-tools: helm .tools/deploy/bin/caddy

CONDA_CREATE = micromamba create --yes --quiet --prefix "$(abspath $(@D)/..)" --override-channels \
	--channel conda-forge

.tools/helm/bin/helm:
	$(CONDA_CREATE) 'kubernetes-helm>=4.2'

.tools/deploy/bin/caddy:
	$(CONDA_CREATE) caddy docker-compose etcd kubernetes-server

.tools/%/.installed: tests/frameworks/%.lock .python-version | $(UV)
	$(UV) venv --quiet --allow-existing $(@D)
	$(UV) pip sync --quiet --python $(@D) $<
	@touch $@

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.installed: pyproject.toml requirements.lock .python-version | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --python .venv --compile-bytecode --constraints requirements.lock --editable .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(UV) pip install --python .venv --compile-bytecode --constraints requirements.lock --group dev \
		--editable ".[native]"
	@# The tests' references, whose own pins would hold torch and tokenizers back.
	$(UV) pip install --python .venv --no-deps moshi==0.2.13
	$(UV) pip install --python .venv --target .venv/transformers transformers==5.27.1
	@touch $@

%/node_modules: %/package-lock.json
	cd $* && npm ci
	@touch $@
