PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
DECISIONS ?= 5000
SEED ?= 1
ROUNDS ?= 3
NODES ?= 100
MINUTES ?= 20
STORMS ?= 2000
SEEDS ?= 100000
OLDEST ?= 1.31.4

BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: chaos collisions soak test-oldest hot-nodes replay replay-teams packing image-test manifests bench demo test quick lint differential storms
.PHONY: simulation with-control-plane without-control-plane

demo: $(INSTALLED)
	@$(BIN)/berth sandbox --demo

# The tests start hundreds of processes, and none of them should have to compile Berth.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q scheduler
	@$(MAKE) --no-print-directory --jobs 3 lint with-control-plane without-control-plane

# With GOGC, the API servers use more memory and less CPU.
with-control-plane:
	GOGC=400 $(BIN)/pytest -n 2 --durations 15 --dist loadfile -m control_plane

# The tests above spend much of their time waiting, and these take the CPU that they leave.
without-control-plane:
	nice -n 5 $(BIN)/pytest --quiet -m 'not control_plane'

quick: lint
	$(BIN)/pytest -n 2 -m 'not control_plane'

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

differential: $(INSTALLED)
	$(BIN)/pytest tests/differential -n 2 --decisions $(DECISIONS) --seed $(SEED)

storms: $(INSTALLED)
	$(BIN)/pytest tests/engine/test_storms.py tests/plugins/quota/test_quota_histories.py tests/engine/binding/test_failed_binds.py \
		-n 2 --timeout 1800 --storms $(STORMS)

simulation: $(INSTALLED)
	$(BIN)/python -m tests.simulation --seed $(SEED) --seeds $(SEEDS)

chaos: $(INSTALLED)
	$(BIN)/pytest tests/chaos --timeout 900 --full-size --seed $(SEED) --rounds $(ROUNDS) --nodes $(NODES)

collisions: $(INSTALLED)
	$(BIN)/python -m tests.chaos.neighbours

soak: $(INSTALLED)
	$(BIN)/python -m tests.chaos.soak --minutes $(MINUTES)

# Two tests compare Berth with the cluster's own kube-scheduler, whose words and metrics were different then.
# Devices need an API that came in 1.34, and the shadow run's random workload has some.
test-oldest: $(INSTALLED)
	$(BIN)/pytest tests/cluster -n 2 --dist loadfile --kubernetes $(OLDEST) \
		-k 'not kube_schedulers and not live_devices and not bound_by_hand'

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks --rounds $(ROUNDS) --out build/bench.json $(if $(ONLY),--only $(ONLY),--chart build/bench.svg)

hot-nodes: $(INSTALLED)
	$(BIN)/python -m benchmarks.hot_nodes

replay: $(INSTALLED)
	$(BIN)/python -m benchmarks.replay

replay-teams: $(INSTALLED)
	$(BIN)/python -m benchmarks.replay_teams $(TRACES)

packing: $(INSTALLED)
	$(BIN)/python -m benchmarks.packing $(TRACES) $(if $(LIVE),--live)

manifests: $(INSTALLED)
	$(BIN)/python deploy/generate.py

# Needs root, buildah, and debootstrap unless BASE names a base image.
image-test: $(INSTALLED)
	$(BIN)/pytest tests/deploy/check_image.py

IS_SUPPORTED := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")' 2>/dev/null

# A .venv of another Python version is replaced.
$(INSTALLED): pyproject.toml constraints.txt .python-version
	@$(BIN)/python $(IS_SUPPORTED) || $(PYTHON) $(IS_SUPPORTED) || { \
		echo "Berth needs Python $(PYTHON_VERSION): run 'uv python install $(PYTHON_VERSION)', or get it from python.org, or pass PYTHON=/path/to/python$(PYTHON_VERSION)" >&2; exit 1; }
	@echo "Installing Berth and its tools into .venv"
	@{ $(BIN)/python $(IS_SUPPORTED) && test -x $(BIN)/pip; } || $(PYTHON) -m venv --clear .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
