.PHONY: bench bench-docs

CASE ?= .
PEERS ?= yes
BENCH_REPORT := go run ./provider/test/bench/report -results .tools/bench/results.json

bench: ## Time deploys beside Nix's own copying; CASE=NAME runs one case, PEERS=no only ours
	@scripts/tools.sh demo
	@cd provider/test/bench && CLOUDLESS_BENCH_PEERS=$(PEERS) go test -run '^$$' -bench 'Deploy/$(CASE)' -benchtime 1x -timeout 1h
	@$(BENCH_REPORT) -chart .tools/bench/chart.svg

bench-docs: ## Put the figures and chart of the last `make bench` in docs/performance.md
	@$(BENCH_REPORT) -chart docs/performance.svg -page docs/performance.md
