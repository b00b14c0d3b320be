# Each target makes the virtual environment and installs what it needs first.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCH := $(BIN)/pytest -q -p no:padengine --benchmark-max-time=0.1 --benchmark-min-rounds=3 \
	--benchmark-quiet
# Later clangs let more through than the drivers that are built on old ones.
CLANG := build/compilers/clang-8/bin/clang
TINT := build/compilers/webgpu-0.6.2/node_modules/webgpu/index.js

.PHONY: demo test lint docs wheel shaders platforms soak bench bench-gpu bench-large instructions \
	constraints drivers compilers

# Mesa looks for a Wayland display there, and complains if it is unset.
demo: export XDG_RUNTIME_DIR ?= $(CURDIR)/build
demo: drivers $(VENV)/.demo
	mkdir -p build
	$(BIN)/python examples/model_input.py
	$(BIN)/python examples/demo.py build/modes.jpg

# Many tests start a new Python. Without bytecode, each would compile the sources again.
test: drivers $(VENV)/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/sphinx-build -q -E -W --keep-going -d build/doctrees docs build/site
	@echo "The manual is build/site/index.html"

wheel: $(VENV)/.dev
	bash .ci/check-wheel $(BIN)/python

shaders: compilers $(VENV)/.dev
	$(BIN)/python .ci/check_shaders.py $(CLANG) $(TINT)

PLATFORMS ?= floors torch2.6 python3.13 python3.14 python3.14t windows aarch64
platforms: $(BIN)/pip
	for name in $(PLATFORMS); do bash .ci/check-platform $(BIN)/python $$name || exit; done

soak: drivers $(VENV)/.dev
	PADENGINE_SOAK_CALLS=100000 $(BIN)/pytest -q -s tests/runtime/test_soak.py tests/backends/cpu/test_short_way*.py
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -m soak

# The loaders have a process of their own: one that has run JAX must not fork.
bench: drivers $(VENV)/.dev $(VENV)/.bench
	mkdir -p build
	$(BENCH) bench --ignore bench/test_loaders.py --benchmark-json=build/bench.json
	$(BENCH) bench/test_loaders.py --benchmark-json=build/epochs.json
	BENCH_ONE_THREAD=1 $(BENCH) bench/test_host.py::test_pad bench/test_model_inputs.py \
		bench/test_tiles.py::test_blend --benchmark-json=build/one-thread.json
	$(BIN)/python bench/report.py build/bench.json build/epochs.json build/one-thread.json --write

bench-gpu: $(VENV)/.bench-gpu
	$(BIN)/python bench/on_a_card.py

instructions: drivers $(VENV)/.dev
	$(BIN)/python bench/instructions.py --write

bench-large: $(VENV)/.dev
	$(BIN)/python bench/large_arrays.py

constraints: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python -m pip freeze --exclude-editable --exclude torch | \
		sed 's/$$/; python_version == "3.11"/' > constraints.txt

drivers:
	@PYTHON=$(PYTHON) sh .ci/install-drivers

compilers: $(CLANG) $(TINT)

build/compilers/clang-%/bin/clang:
	@command -v micromamba >/dev/null || { echo "Install micromamba: it fetches clang $*."; exit 1; }
	micromamba create -qy -p $(CURDIR)/build/compilers/clang-$* --override-channels -c conda-forge clang=$*

build/compilers/webgpu-%/node_modules/webgpu/index.js:
	@command -v npm >/dev/null || { echo "Install Node.js and npm: they fetch and run Tint."; exit 1; }
	npm install --prefix build/compilers/webgpu-$* --ignore-scripts --no-audit --no-fund webgpu@$*

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# The constraints are the versions that were tested, on Python 3.11. CONSTRAINTS= takes the newest.
CONSTRAINTS ?= constraints.txt
$(VENV)/.%: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	$(BIN)/python -m pip install -q $(addprefix -c ,$(CONSTRAINTS)) -e ".[$*]"
	touch $@
