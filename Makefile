PYTHON ?= python3
BIN := .venv/bin
# Much of the time goes on waiting for servers and workers, so two files run at once.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install run test quick lint browser constraints

install: .venv/installed

run: install
	exec $(BIN)/motifs serve $(ARGS)

test: .venv/dev-installed browser
	$(PYTEST) $(ARGS)

quick: .venv/dev-installed
	$(PYTEST) tests/unit $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	MOTIFS_HOME=.venv/lint-home $(BIN)/mypy

# The browser tests use a Chromium on PATH, or failing that Playwright's own.
browser: .venv/dev-installed
	@if command -v chromium >/dev/null || command -v google-chrome >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium; \
	else $(BIN)/playwright install --only-shell chromium; fi

# Resolves every requirement to its latest release. Run the tests before committing the result.
constraints: .venv/dev-installed
	$(BIN)/uv pip compile --quiet --upgrade --universal --no-header --no-annotate \
		--python-version $$($(BIN)/python -c 'import platform; print(platform.python_version())') \
		--output-file constraints.txt requirements.txt requirements-dev.txt

# Any recent Python can run the installer, which fetches the version in .python-version if it is missing.
.venv/installed: .python-version constraints.txt requirements.txt pyproject.toml
	$(PYTHON) -m motifs.runtime.installer .venv --editable .
	touch $@

.venv/dev-installed: .venv/installed requirements-dev.txt
	$(BIN)/pip install --constraint constraints.txt --requirement requirements-dev.txt
	$(BIN)/python -m compileall -qq -j0 .venv/lib || true
	touch $@
