# `make help` lists the targets.
.DEFAULT_GOAL := help
SHELL := bash

# scripts/tools.sh puts there what PATH lacks. Debian keeps sshd in /usr/sbin.
export PATH := $(CURDIR)/.tools/bin:$(PATH):/usr/sbin:/sbin
# Set by `nix develop`, whose own terraform and tofu would ignore the provider that make builds.
ifdef CLOUDLESS_PLAIN_CLIS
export PATH := $(CLOUDLESS_PLAIN_CLIS):$(PATH)
endif
export CGO_ENABLED := 0
export CHECKPOINT_DISABLE := 1
# Property tests draw the same cases on every run, unless you give another seed.
export RAPID_SEED ?= 1
export RAPID_NOFAILFILE ?= true
ifdef FLUENCE_OPENAPI
override FLUENCE_OPENAPI := $(shell cd "$$(dirname "$(FLUENCE_OPENAPI)")" && pwd)/$(shell basename "$(FLUENCE_OPENAPI)")
export FLUENCE_OPENAPI
endif

.PHONY: help demo demo-vm recording vm-rig test test-second-nix test-machines test-vm race lint fmt fuzz
.PHONY: test-kernel bench bench-docs bench-cloud docs check-docs
.PHONY: vendor-hash check-contract check-flake install check-release acceptance sweep need-api-key

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | sort | expand -t 18

BUILD_FOR_DEMO := go build -o .tools/build/ ./provider/cmd/...
DEMO_ENV := PATH="$(CURDIR)/.tools/build:$$PATH" CLOUDLESS_DEMO_PLUGIN="$(CURDIR)/.tools/build/terraform-provider-cloudless"

demo: ## Rent, deploy to, roll back and destroy a VM in the sandbox
	@scripts/tools.sh demo
	@echo "Building the provider and the sandbox."
	@$(BUILD_FOR_DEMO)
	@$(DEMO_ENV) scripts/demo.sh

demo-vm: vm-rig ## The same on a machine that boots in QEMU, from the install over a stock image on
	@echo "Building the provider and the sandbox."
	@$(BUILD_FOR_DEMO)
	@$(DEMO_ENV) scripts/demo-vm.sh

recording: ## Record a rollout in the sandbox as docs/rollout.svg
	@scripts/tools.sh demo recording
	@$(BUILD_FOR_DEMO)
	@$(DEMO_ENV) scripts/record-rollout.sh docs/rollout.svg

vm-rig: ## Build the stock image, installer and system programs that demo-vm and test-vm boot
	@scripts/tools.sh demo vm
	@scripts/vm-rig/build.sh

# The tests and the CLIs that they start use a third less CPU when they collect garbage less often.
test test-second-nix: export GOGC ?= 500

test: ## Run the tests that boot no virtual machine; TESTFLAGS go to `go test`
	@scripts/tools.sh test
	@scripts/test.sh $(TESTFLAGS)

test-second-nix: ## Run the tests that can mix two Nix versions, on OpenTofu; CLOUDLESS_TEST_NIX is the second's bin folder
	@scripts/tools.sh test
	@scripts/test-second-nix.sh $(TESTFLAGS)

test-machines: test-kernel ## Test the disk scripts and the sandbox's machines in QEMU, with a small guest
	go test -tags=vm -count=1 -timeout=20m -p=1 $(TESTFLAGS) ./provider/test/disk ./provider/test/machines

# demo-vm takes Terraform through a server's life. Each emulated machine keeps a core busy, so two run at a time.
test-vm: vm-rig ## Install, deploy, roll back and boot on trial in QEMU, with OpenTofu; TESTFLAGS go to `go test`
	@scripts/tools.sh test-vm
	CLOUDLESS_TEST_CLI=$${CLOUDLESS_TEST_CLI:-tofu} go test -tags=vm -count=1 -timeout=40m -parallel=2 -v $(TESTFLAGS) ./provider/test/vm

check-contract: ## Check the API client and the sandbox against the specification in FLUENCE_OPENAPI
	@test -s "$$FLUENCE_OPENAPI" || { echo "Set FLUENCE_OPENAPI to Fluence's OpenAPI file; see docs/contributing/sandbox.md." >&2; exit 1; }
	@scripts/tools.sh test
	TF_ACC= go test -count=1 -timeout=20m -parallel=4 $(TESTFLAGS) ./provider/internal/{cloud,fluence,sandbox} ./provider/test/faults

race: ## Run `make test` under the race detector, which needs a C compiler
	@$(MAKE) test CGO_ENABLED=1 TESTFLAGS='-race -timeout=60m $(TESTFLAGS)'

lint: ## Check Go, shell, Nix, HCL and the workflows
	@scripts/tools.sh lint
	@scripts/lint.sh

fmt: ## Format Go and HCL; `nix fmt` formats Nix
	@scripts/tools.sh lint
	golangci-lint fmt
	terraform fmt -recursive

FUZZTIME ?= 1m
fuzz: ## Run each fuzz target for FUZZTIME
	@scripts/fuzz.sh $(FUZZTIME)

test-kernel: ## Unpack the kernel that test-machines boots
	@scripts/tools.sh test
	@scripts/test-kernel.sh

CASE ?= .*
PEERS ?= yes
PART ?= 1
RESULTS ?= .tools/bench/results.json
BENCH_REPORT := go run ./provider/test/bench/report
# The benchmark runs in its own folder, so it needs absolute paths.
BENCH_ENV = CLOUDLESS_BENCH_PEERS='$(PEERS)' CLOUDLESS_BENCH_ONLY='$(ONLY)' CLOUDLESS_BENCH_PART='$(PART)' \
  CLOUDLESS_BENCH_AGAINST='$(AGAINST)' CLOUDLESS_BENCH_RESULTS='$(abspath $(RESULTS))' \
  CLOUDLESS_BENCH_SYSTEM='$(abspath $(NEW_SYSTEM))' CLOUDLESS_BENCH_OLD='$(abspath $(OLD_SYSTEM))' \
  CLOUDLESS_BENCH_STORE='$(abspath $(STORE_ROOT))'

bench: ## Time deploys beside Nix's own copying; CASE=PATTERN picks cases, PART=10 a tenth of the corpus, PEERS=no only ours
	@scripts/tools.sh demo
	@$(BENCH_ENV) go test -C provider/test/bench -run '^$$' -bench 'Deploy/^($(CASE))$$' -benchtime 1x -timeout 2h
	@$(BENCH_REPORT) -chart .tools/bench/chart.svg '$(RESULTS)'

bench-docs: ## Put the figures and chart of every .tools/bench/results*.json in the contributors' page on benchmarks
	@$(BENCH_REPORT) -chart docs/contributing/benchmarks.svg -page docs/contributing/benchmarks.md .tools/bench/results*.json

# The contract check is off, since it would take most of the time.
bench-cloud: ## Count and time the Fluence requests of 50 and 500 servers, against the sandbox
	@scripts/tools.sh demo
	@FLUENCE_OPENAPI= TF_ACC= go test ./provider/internal/cloud -run '^$$' -bench . -benchtime 1x -timeout 1h

docs: ## Write the guides and the reference in docs/ from templates/, the schemas, examples and modules
	@scripts/tools.sh docs
	@scripts/docs.sh

check-docs: ## Fail if a generated page in docs/ is stale
	@scripts/tools.sh docs
	@scripts/docs.sh --check

vendor-hash: ## Renew vendorHash, after a change to go.mod or to imports
	@scripts/tools.sh flake
	@scripts/vendor-hash.sh

check-flake: ## Evaluate every flake output for every system; NIXPKGS=DIR replaces the pinned nixpkgs
	@scripts/tools.sh flake
	@scripts/check-flake.sh "$$NIXPKGS"

# The flags of .goreleaser.yml, so that the same Go gives the bytes of a release.
INSTALL_FLAGS ?= -trimpath -buildvcs=false -ldflags='-s -w -buildid='

install: ## Build the provider into your local mirror, where plain `init` finds it, and cloudless into BINDIR
	@scripts/tools.sh install
	@echo "Building the provider and the cloudless command."
	@go build $(INSTALL_FLAGS) -o .tools/install/ ./provider/cmd/{terraform-provider-cloudless,cloudless}
	@scripts/install.sh .tools/install/{terraform-provider-cloudless,cloudless}

check-release: ## Build and check a signed snapshot release for all platforms; takes minutes
	@scripts/tools.sh test
	go test -count=1 -timeout=60m ./provider/test/release -compile

need-api-key:
	@test -n "$$FLUENCE_API_KEY" || { echo "Set FLUENCE_API_KEY first; docs/contributing/acceptance-tests.md says what the key needs." >&2; exit 1; }

# Two tests at a time keep the bill and the rate limit low.
acceptance: need-api-key ## Run the acceptance tests on the live API; they rent real resources
	@scripts/tools.sh test
	TF_ACC=1 go test -v -count=1 -timeout=3h -parallel=2 -run='^TestAcc[A-Z]' $(TESTFLAGS) ./provider/internal/cloud

sweep: need-api-key ## Delete everything named tf-acc-* from the account of FLUENCE_API_KEY
	@go run ./provider/internal/testutil/acctest/sweep
