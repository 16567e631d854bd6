.PHONY: install check-release

# The flags of .goreleaser.yml, so that the same Go gives the bytes of a release.
INSTALL_FLAGS ?= -trimpath -buildvcs=false -ldflags='-s -w -buildid='

install: ## Build the provider into your local mirror, where plain `init` finds it
	@scripts/tools.sh install
	@echo "Building the provider."
	@go build $(INSTALL_FLAGS) -o .tools/install/ ./provider/cmd/terraform-provider-cloudless
	@scripts/install.sh .tools/install/terraform-provider-cloudless

check-release: ## Build and check a signed snapshot release for all platforms; takes minutes
	@scripts/tools.sh test
	go test -count=1 -timeout=60m ./provider/test/release -compile
