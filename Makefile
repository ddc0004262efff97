# `make results` and `make test` set everything up themselves, in $(VENV).
PYTHON ?= python3
VENV ?= .venv
# Where to get torch, e.g. https://download.pytorch.org/whl/cpu for a small CPU-only build.
TORCH_INDEX ?=
PIP_FLAGS ?=
EXTRAS ?= dev
# The newest Python that torch supports, for `make test-newest`.
NEWEST_PYTHON ?= python3.14
# Options for `make results`, `gate` or `speed`, e.g. ARGS="--profile paper --seeds 0,1,2".
ARGS ?=
# Where `make studies` writes.
STUDIES ?= results/studies
# Where `make measure-gate` and `make measure-own-data` write.
MEASURED ?= results/measure-gate

BIN := $(VENV)/bin
READY := $(VENV)/.installed
# As READY, without the tools for development.
RUNNABLE := $(VENV)/.runnable
BASELINE := results/baselines/quick.json

.PHONY: results test test-stopping test-device test-gpu test-lowest test-newest
.PHONY: docs lint gate baseline measure-gate measure-own-data studies speed speed-peers tables prune pins

results: $(RUNNABLE)
	$(BIN)/python run_all.py $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

test-stopping: $(READY)
	$(BIN)/python -m pytest -q -n 2 -m stopping tests/runner tests/gate

# On a stand-in for an accelerator, which needs a process of its own.
test-device: $(READY)
	UQBENCH_TEST_DEVICE=standin $(BIN)/python -m pytest -q tests/devices

test-gpu: $(READY)
	UQBENCH_TEST_DEVICE=cuda $(BIN)/python -m pytest -q tests/devices

# With every requirement at its lower bound, in an environment of its own.
test-lowest:
	mkdir -p .venv-lowest
	$(PYTHON) scripts/lowest.py > .venv-lowest/bounds.txt
	$(MAKE) test VENV=.venv-lowest EXTRAS=test PIP_FLAGS="$(PIP_FLAGS) -c .venv-lowest/bounds.txt"

test-newest:
	$(MAKE) test VENV=.venv-newest EXTRAS=test PYTHON=$(NEWEST_PYTHON)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python scripts/freshness.py

docs: $(READY)
	$(BIN)/mkdocs build --strict

gate: $(READY)
	$(BIN)/uqbench gate --baseline $(BASELINE) --out results/gate --overwrite \
		--markdown results/gate/gate.md --junit results/gate/gate.xml $(ARGS)

baseline: $(READY)
	$(BIN)/uqbench gate --baseline $(BASELINE) --record --overwrite

measure-gate: $(READY)
	$(BIN)/uqbench run --seeds 20-25 --out results/gate-seeds --overwrite
	$(BIN)/python scripts/measure_gate.py results/gate-seeds --out $(MEASURED)

measure-own-data: $(READY)
	$(BIN)/python scripts/own_data.py --out $(MEASURED)

studies: $(READY)
	for study in active-all-digits active-gal \
		any-network as-printed as-printed-toy attack-readings chunked pgd-optimiser \
		real-samples reference-settings slower-generator teacher-draws toy; do \
		$(BIN)/uqbench run --config studies/$$study.toml --out $(STUDIES)/$$study \
			--overwrite || exit; \
	done

speed: $(READY)
	$(BIN)/python -m scripts.speed $(ARGS)

# With TorchUncertainty as a peer, in an environment of its own.
speed-peers:
	$(MAKE) speed VENV=.venv-peers EXTRAS=timm,text ALSO="'torch-uncertainty[cpu]==0.13.0'" \
		ARGS="--peers $(ARGS)"

tables: $(READY)
	$(BIN)/python scripts/tables.py
	$(BIN)/python scripts/published_costs.py

prune:
	$(PYTHON) scripts/prune.py

pins: $(READY)
	$(BIN)/python scripts/pins.py

# Only torch itself comes from TORCH_INDEX, which lacks most versions of the packages that it needs.
$(RUNNABLE) $(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(if $(TORCH_INDEX),$(BIN)/pip install $(PIP_FLAGS) --no-deps --index-url $(TORCH_INDEX) torch torchvision)
	$(BIN)/pip install $(PIP_FLAGS) -e '.$(if $(filter $(READY),$@),[$(EXTRAS)])' $(ALSO)
	touch $(RUNNABLE) $@
