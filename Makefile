# `make demo` and `make test` do all set-up; each step runs again only when its inputs change.

PYTHON ?= python3
# Tests start hundreds of processes, each of which would otherwise compile Hushkit again.
unexport PYTHONDONTWRITEBYTECODE
VENV := .venv
BIN := $(VENV)/bin
UV := UV_COMPILE_BYTECODE=1 VIRTUAL_ENV=$(VENV) $(BIN)/uv --quiet
C_SOURCES := $(shell find native riverbed -name '*.c')
C_HEADERS := $(shell find native -name '*.h')
PYTHON_HEADERS = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
C_WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -Werror
# One worker more than there are cores, since many tests wait on a browser or a server.
ORDINARY := -n 3 --dist loadfile -m 'not slow'
SLOW_PACKAGES := clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross postgresql qemu-user valgrind
SLOW_PACKAGES += gcc-arm-none-eabi libnewlib-arm-none-eabi libclang-rt-dev qemu-system-arm tshark
SLOW_PACKAGES += webkit2gtk-driver xvfb default-jdk-headless libpostgresql-jdbc-java odbc-postgresql unixodbc
SLOW_PACKAGES += redis-server

.PHONY: demo test test-sanitizers test-slow test-oldest coverage bench figures fuzz testbed-image testbed-test
.PHONY: setup lint lint-python lint-browser lint-c manual format lock clean

demo: setup
	@$(BIN)/hushkit demo

test: setup
	$(BIN)/pytest $(ORDINARY) $(ARGS)

coverage: setup
	$(BIN)/pytest $(ORDINARY) --cov --cov-report=term --cov-report=html $(ARGS)

# The ordinary tests, on the oldest release of each dependency that pyproject.toml allows.
test-oldest: setup
	$(UV) venv --clear build/oldest
	$(UV) pip compile pyproject.toml --all-extras --resolution lowest-direct -o build/oldest.txt
	$(UV) pip install --python build/oldest -r build/oldest.txt --group dev --editable .
	build/oldest/bin/pytest $(ORDINARY) $(ARGS)

# The tests of the C, against a second build of it under ASan and UBSan.
test-sanitizers: setup
	$(BIN)/python -m tests.sanitizers $(ARGS)

# Beyond these packages, it needs an engine at DOCKER_HOST, and the package registries.
test-slow: setup
	@dpkg -s $(SLOW_PACKAGES) >/dev/null 2>&1 || tools/install-packages $(SLOW_PACKAGES)
	@command -v npm >/dev/null || tools/install-packages nodejs npm
	$(BIN)/pytest -m slow -o 'norecursedirs=.* benchmarks testbed fixtures' --timeout=0 $(ARGS)

bench: setup
	@command -v arm-none-eabi-gcc >/dev/null || tools/install-packages gcc-arm-none-eabi libnewlib-arm-none-eabi
	$(BIN)/pytest tests/benchmarks --timeout=0 $(if $(FULL),--full) $(if $(FIG),--figure=$(FIG)) $(ARGS)

figures: setup
	$(BIN)/python -m tests.support.report.tables

fuzz: setup
	@$(UV) pip install --group fuzz
	@command -v node >/dev/null || tools/install-packages nodejs
	$(BIN)/python -m tests.fuzz $(ARGS)

testbed-image:
	docker build --tag hushkit-testbed $(if $(BASE),--build-arg BASE=$(BASE)) $(BUILD_FLAGS) .

# Uses the image that `make testbed-image` built, on the engine that DOCKER_HOST names.
testbed-test: setup
	$(BIN)/pytest tests/testbed --timeout=1200 $(ARGS)

setup: $(VENV)/built
	@$(BIN)/python tools/install_programs.py

lint: lint-python lint-browser lint-c

lint-python: $(VENV)/built
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy setup.py testbed tools
	$(BIN)/lint-imports

lint-browser: node_modules/.package-lock.json
	npx --no-install eslint --max-warnings 0 .
	npx --no-install tsc

lint-c:
	@for source in $(C_SOURCES); do \
		echo "$(CC) $$source"; \
		$(CC) -std=gnu11 -O2 $(C_WARNINGS) -Inative -isystem $(PYTHON_HEADERS) \
			-c $$source -o /dev/null || exit 1; \
	done

# Fails on a broken link, or a page that the navigation lacks.
manual: $(VENV)/built node_modules/.package-lock.json
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

format: $(VENV)/built
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet

lock: | $(BIN)/uv
	$(UV) pip compile pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-annotate --no-header -o requirements.lock

clean:
	rm -rf $(VENV) build dist site node_modules *.egg-info native/*.so riverbed/runtime/flow/*.so

$(BIN)/uv:
	@tools/make-environment $(PYTHON) $(VENV)

$(VENV)/installed: requirements.lock | $(BIN)/uv
	@echo "Installing Python packages" >&2
	@$(UV) pip install -r requirements.lock
	@touch $@

$(VENV)/built: $(VENV)/installed pyproject.toml setup.py hushkit/systems.py native/build.py $(C_SOURCES) $(C_HEADERS)
	@echo "Building the native core" >&2
	@$(UV) pip install --no-deps --no-build-isolation --reinstall --editable .
	@touch $@

node_modules/.package-lock.json: package-lock.json
	@command -v npm >/dev/null || tools/install-packages nodejs npm
	npm ci --silent
