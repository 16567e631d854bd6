.PHONY: test-kernel

test: test-kernel

test-kernel: ## Unpack the kernel that the disk tests boot in QEMU
	@scripts/tools.sh test
	@scripts/test-kernel.sh
