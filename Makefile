# `make help` lists the targets. Those of one topic are in mk/.
.DEFAULT_GOAL := help
SHELL := bash

# scripts/tools.sh puts there what PATH lacks. Debian keeps sshd in /usr/sbin.
export PATH := $(CURDIR)/.tools/bin:$(PATH):/usr/sbin:/sbin
export CGO_ENABLED := 0
export CHECKPOINT_DISABLE := 1
# Property tests draw the same cases on every run, unless you give another seed.
export RAPID_SEED ?= 1
export RAPID_NOFAILFILE ?= true
ifdef FLUENCE_OPENAPI
override FLUENCE_OPENAPI := $(shell cd "$$(dirname "$(FLUENCE_OPENAPI)")" && pwd)/$(shell basename "$(FLUENCE_OPENAPI)")
export FLUENCE_OPENAPI
endif

.PHONY: help demo test race lint fmt fuzz

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /\t/' | sort | expand -t 18

demo: ## Rent, deploy to, roll back and destroy a VM in the sandbox
	@scripts/tools.sh demo
	@echo "Building the provider and the sandbox."
	@go build -o .tools/build/ ./provider/cmd/terraform-provider-cloudless ./provider/cmd/cloudless-sandbox
	@PATH="$(CURDIR)/.tools/build:$$PATH" CLOUDLESS_DEMO_PLUGIN="$(CURDIR)/.tools/build/terraform-provider-cloudless" scripts/demo.sh

test: ## Run every test, on Terraform and on OpenTofu; TESTFLAGS go to `go test`
	@scripts/tools.sh test
	@scripts/test.sh $(TESTFLAGS)

race: ## Run every test under the race detector, which needs a C compiler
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

include $(wildcard mk/*.mk)
