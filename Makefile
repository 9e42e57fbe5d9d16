PYTHON ?= python3
BIN := .venv/bin
RANKS ?= $(shell $(BIN)/python -c "from handspring.solvers.communicator import usable_cores as c; print(min(len(c()), 8))")

.PHONY: setup demo test lint

setup: .venv/installed

.venv/installed: pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[mpi,meshes,onnx,dev]"
	touch $@

demo: setup
	$(BIN)/mpiexec -n $(RANKS) $(BIN)/python train.py --arg_file args/amp.txt --max_minutes 10
	$(BIN)/handspring replay output/amp --html output/demo.html
	@echo "Open $(CURDIR)/output/demo.html in a browser."
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ] || [ "$$(uname)" = Darwin ]; then \
		$(BIN)/python -m webbrowser "file://$(CURDIR)/output/demo.html" >/dev/null 2>&1 & fi

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile
