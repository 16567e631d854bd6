#!/bin/sh
# Describes the disk of the store and that of Nix's database, and says whether Nix collects garbage by itself.
echo "$(identify $$) $(describe_disk /nix/store) $(describe_disk /nix/var/nix) $(
	nix --extra-experimental-features nix-command show-config 2>/dev/null | while read -r name _ value; do
		if [ "$name" = min-free ] && [ "$value" != 0 ]; then echo min-free; fi
	done
)"
