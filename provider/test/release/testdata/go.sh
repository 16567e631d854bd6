#!/bin/sh
# A stand-in for Go whose `build` only writes the name of the platform, so that packaging is checked in seconds.
[ "$1" = build ] || exec "$REAL_GO" "$@"
while [ "$1" != -o ]; do shift; done
echo "$GOOS $GOARCH" >"$2"
