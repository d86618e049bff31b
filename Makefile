PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test pytest test-slurm lint typecheck format docs bench gpu-check

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/snakemake --cores $(CORES) --quiet rules host --configfile config/demo.yaml
	@echo
	@cat results/demo/verdict.txt
	@echo "Report: results/demo/report.html"

test: setup
	$(MAKE) --jobs 2 pytest lint typecheck

# This includes a dry run of every config in config/.
pytest: setup
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# Starts a private SLURM on loopback, and stops it again. Where SLURM is missing, it installs Debian's.
test-slurm: SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
test-slurm: setup
	PATH="$$PATH:/usr/sbin" which slurmctld slurmd sbatch munged > /dev/null || { \
		$(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
		apt-get install --yes --no-install-recommends slurmctld slurmd slurm-client munge; }
	$(BIN)/pytest --capture no tests/slurm

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint
	$(BIN)/mkdocs build --strict --quiet

typecheck: setup
	$(BIN)/mypy

bench: setup
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks $(if $(IMAGES),--images '$(IMAGES)')

# Installs nothing, so it runs offline: with .venv if there is one, else with $(PYTHON) as it is.
gpu-check: CHECKER := PYTHONPATH="$(CURDIR)/src:$$PYTHONPATH" $(firstword $(wildcard $(BIN)/python) $(PYTHON))
gpu-check:
	@$(CHECKER) -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "PyTorch finds no CUDA GPU.")'
	$(CHECKER) -m pytest tests/execution/test_cuda.py; failed=$$?; \
	$(CHECKER) -m benchmarks generation trials --device cuda --output results/gpu-benchmarks.md \
		$(if $(IMAGES),--images '$(IMAGES)') && exit $$failed

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/snakefmt Snakefile rules

docs: setup
	$(BIN)/python -m viewsmith.configuration.reference > docs/options.md
