PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: setup demo lint test node test-node bench generate

setup: .tools/installed

.venv/installed: pyproject.toml requirements.txt requirements-dev.txt
	@echo "Installing Python packages into .venv"
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --requirement requirements-dev.txt
	.venv/bin/pip install --quiet --no-deps --editable .
	.venv/bin/python -m compileall -q operator
	@touch $@

.tools/installed: dev/tools.py | .venv/installed
	.venv/bin/python -m dev.tools
	@touch $@

demo: setup
	@.venv/bin/python -m dev.demo $(if $(STAY),--stay)

lint: setup
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# The cluster tests mostly wait, so there are more workers than cores. The short unit tests fill the end.
test: lint
	@.venv/bin/python -m compileall -q operator dev
	.venv/bin/pytest --quiet --numprocesses 6 --dist loadfile --no-loadscope-reorder tests/cluster tests/unit

node: setup
	@.venv/bin/python -m dev.node.prerequisites
	@.venv/bin/python -m dev.node.build

# qemu keeps to one core, so the two tiers run side by side. After one failure, each test may wait minutes.
# SLOW=1 adds the upgrade from the released version and the reboot.
test-node: node
	.venv/bin/pytest --verbose --exitfirst --numprocesses 2 --dist loadgroup $(if $(SLOW),,-m "not slow") tests/node

# ONLY="allocator planner" picks modules of dev/bench.
bench: setup
	@.venv/bin/python -m dev.bench $(ONLY)

generate: setup
	.venv/bin/python -m dev.generate
