PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),.uv/bin/uv)

LAB_PACKAGES := mininet openvswitch-switch ethtool iproute2 iputils-ping procps
TEST_PACKAGES := apache2-utils chromium chromium-driver curl dnsmasq-base hping3 iperf3 mosquitto \
	mosquitto-clients nftables nginx-light nmap openssl slowhttptest strace tshark

.PHONY: setup demo test test-long lint test-tools bundle constraints

setup: .venv/installed
	@sh scripts/install-debian.sh $(LAB_PACKAGES)

demo: setup
	$(BIN)/floodwall demo

test: lint test-tools
	$(BIN)/pytest -m "not long"

test-long: setup test-tools build/faucet/bin/faucet
	@sh scripts/install-debian.sh kmod user-mode-linux
	$(BIN)/pytest -m long

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-tools:
	@sh scripts/install-debian.sh $(TEST_PACKAGES)

# Rebuilds the shipped bundle: make bundle DATA=FOLDER, where FOLDER holds labels.csv and wider/.
bundle: setup test-tools build/recordings/labels.csv
	$(BIN)/floodwall train --fresh --out detector/shipped \
		$(DATA)/labels.csv $(DATA)/wider/labels.csv build/recordings/labels.csv

build/recordings/labels.csv:
	$(BIN)/python -m scenarios.recordings build/recordings

# Faucet needs other versions of the framework than ours, so it gets an environment of its own.
build/faucet/bin/faucet: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) build/faucet
	$(UV) pip install --quiet --python build/faucet/bin/python faucet==1.10.12

constraints: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group ryu --group dev --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt

.venv/installed: pyproject.toml constraints.txt scripts/quiet-managers.pth | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt \
		-e '.[train,bench]' --group ryu --group dev
	cp scripts/quiet-managers.pth .venv/lib/python3*/site-packages/
	$(BIN)/python -m controller.kernels
	touch $@

.uv/bin/uv:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/install-debian.sh python3-venv
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv
