#!/bin/sh
# Runs the program of this script's name in lib/ with the libraries there, so that it needs none of the host's.
lib=$(dirname "$0")/lib
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$lib/${0##*/}" "$@"
