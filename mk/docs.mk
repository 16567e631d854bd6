.PHONY: docs check-docs

docs: ## Write the reference in docs/ from the schemas, examples and modules
	@scripts/tools.sh docs
	@scripts/docs.sh

check-docs: ## Fail if the reference in docs/ is stale
	@scripts/tools.sh docs
	@scripts/docs.sh --check
