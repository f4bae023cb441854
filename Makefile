PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PEERS := .bench/peers
DEMO := .demo
DEEPFOREST := 2.1.0
WHEEL := $(DEMO)/deepforest-$(DEEPFOREST)-py3-none-any.whl

# Bytecode is written on first use, since most of what pip installs is never imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench install

demo: $(DEMO)/data/.ready
	$(BIN)/labelengine build examples/demo/recipe.yaml --data-root $(DEMO)/data --out $(DEMO)/corpus
	rm -rf $(DEMO)/run $(DEMO)/detections
	$(BIN)/labelengine train $(DEMO)/corpus --out $(DEMO)/run --set max_minutes=2
	$(BIN)/labelengine detect $(DEMO)/run $(DEMO)/data/unseen --prompts tree --out $(DEMO)/detections
	@echo "Open $(abspath $(DEMO))/corpus/report.html, and the image in $(abspath $(DEMO))/detections."

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

bench: $(PEERS)/.installed
	$(PEERS)/bin/python -m benchmarks $(ROWS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes --package typescript@7.1.2 tsc -p .
	npx --yes @biomejs/biome@2.6.13 lint --error-on-warnings

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --only-binary :all: \
		-c constraints.txt -e ".[dev]"
	touch $@

# The peers' environment sees the project's packages, but not the other way round.
SITE := -c "import site; print(site.getsitepackages()[0])"
$(PEERS)/.installed: benchmarks/peers.txt $(INSTALLED)
	$(PYTHON) -m venv $(PEERS)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" \
		> "$$($(PEERS)/bin/python $(SITE))/project.pth"
	$(PEERS)/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps -r $<
	touch $@

$(WHEEL): | $(INSTALLED)
	$(BIN)/pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
		--dest $(DEMO) deepforest==$(DEEPFOREST)

$(DEMO)/data/.ready: examples/demo/prepare.py $(WHEEL) $(INSTALLED)
	$(BIN)/python examples/demo/prepare.py $(WHEEL) $(DEMO)/data
	touch $@
