#!/bin/sh
# Fetches paths from the host's binary caches. The arguments are Nix's options.
identify $$
serve "$@" --option keep-going true
