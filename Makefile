PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo lab test test-slow test-vm test-wine lint lint-python lint-platforms lint-typescript bench fuzz soak

demo: .venv/ready
	$(BIN)/python notebooks/demo.py

lab: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab $$([ "$$(id -u)" = 0 ] && echo --allow-root) notebooks/tour.ipynb

test: .venv/ready
	$(BIN)/pytest -q -n 3 --dist loadscope --no-loadscope-reorder -m 'not slow'
	tests/second-pass

test-slow: .venv/ready
	$(BIN)/pytest -q -m slow
	$(BIN)/pytest -q tests/slow tests/macos
	tests/slow/as-user -q tests/slow/test_containers.py tests/slow/test_container_edges.py tests/slow/test_podman.py

test-vm: .venv/ready
	tests/vm/run

test-wine: .venv/ready
	tests/windows/wine -m pytest -q --timeout 600 --confcutdir tests/windows tests/windows

lint: lint-python lint-platforms lint-typescript

lint-python: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-platforms: .venv/ready
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 --follow-imports silent sandbox_kernel/_posix.py sandbox_kernel/*/windows*
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin --follow-imports silent \
		--exclude 'backends/linux/|containers/spec|metering/delegation'

lint-typescript: .venv/ready labextension/node_modules/ready
	cd labextension && export PATH="$(CURDIR)/$(BIN):$$PATH" && npm run --silent lint && npm run --silent check-bundle

bench: .venv/ready
	$(BIN)/pip install --quiet nono-py sandlock
	$(BIN)/python benchmarks/run.py

fuzz: .venv/ready
	$(BIN)/pip install --quiet atheris
	nice $(BIN)/python tests/fuzz/run.py $(ARGS)

soak: .venv/ready
	$(BIN)/python tests/soak/run.py $(ARGS)

.venv/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

labextension/node_modules/ready: labextension/package-lock.json
	cd labextension && npm ci --no-audit --no-fund
	touch $@
