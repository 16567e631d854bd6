.PHONY: acceptance sweep need-api-key

need-api-key:
	@test -n "$$FLUENCE_API_KEY" || { echo "Set FLUENCE_API_KEY first; docs/acceptance-tests.md says what the key needs." >&2; exit 1; }

# Two tests at a time keep the bill and the rate limit low.
acceptance: need-api-key ## Run the acceptance tests on the live API; they rent real resources
	@scripts/tools.sh test
	TF_ACC=1 go test -v -count=1 -timeout=3h -parallel=2 -run='^TestAcc[A-Z]' $(TESTFLAGS) ./provider/internal/cloud

sweep: need-api-key ## Delete everything named tf-acc-* from the account of FLUENCE_API_KEY
	@go run ./provider/internal/acctest/sweep
