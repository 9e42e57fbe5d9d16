PYTHON ?= python3
BIN := .venv/bin
RANKS ?= $(shell $(BIN)/python -c "from handspring.solvers.communicator import usable_cores as c; print(min(len(c()), 8))")

.PHONY: setup demo test test-all lint

setup: .venv/installed

.venv/installed: pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[mpi,meshes,onnx,robots,dev]"
	touch $@

define show
	@echo "Open $(CURDIR)/$(1) in a browser."
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ] || [ "$$(uname)" = Darwin ]; then \
		$(BIN)/python -m webbrowser "file://$(CURDIR)/$(1)" >/dev/null 2>&1 & fi
endef

demo: setup
	$(BIN)/handspring simulate builtin:jog --seconds 6 -o output/take.html
	$(call show,output/take.html)
	$(BIN)/mpiexec -n $(RANKS) $(BIN)/python train.py --arg_file args/amp.txt --max_minutes 10
	$(BIN)/handspring replay output/amp --html output/demo.html
	$(call show,output/demo.html)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test: lint
	$(PYTEST) -m "not slow"

test-all: lint
	$(PYTEST)
