.PHONY: bench-cloud

# The contract check is off, since it would take most of the time.
bench-cloud: ## Count and time the Fluence requests of 50 and 500 servers, against the sandbox
	@scripts/tools.sh demo
	@FLUENCE_OPENAPI= TF_ACC= go test ./provider/internal/cloud -run '^$$' -bench . -benchtime 1x -timeout 1h
