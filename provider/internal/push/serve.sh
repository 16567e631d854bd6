#!/bin/sh
# The store itself, with nothing in between. The arguments are Nix's options.
identify $$
serve "$@"
