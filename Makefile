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

# Blender as a module. It pins its own NumPy, so it has an environment to itself. It is built for
# only one version of Python, and without it Blender's tests skip.
BPY := .venv/bpy

$(BPY)/installed: | .venv/installed
	$(PYTHON) -m venv $(BPY)
	-$(BPY)/bin/python -m pip install --quiet "bpy>=4.5,<6" && touch $@

test-all: lint $(BPY)/installed
	if [ -e $(BPY)/installed ]; then export HANDSPRING_BLENDER=$(CURDIR)/$(BPY)/bin/python; fi; $(PYTEST)
