.PHONY: vendor-hash check-flake

# Set by `nix develop`, whose own terraform and tofu would ignore the provider that make builds.
ifdef CLOUDLESS_PLAIN_CLIS
export PATH := $(CLOUDLESS_PLAIN_CLIS):$(PATH)
endif

vendor-hash: ## Renew vendorHash, after a change to go.mod or to imports
	@scripts/tools.sh flake
	@scripts/vendor-hash.sh

check-flake: ## Evaluate every flake output for every system; NIXPKGS=DIR replaces the pinned nixpkgs
	@scripts/tools.sh flake
	@scripts/check-flake.sh "$$NIXPKGS"
