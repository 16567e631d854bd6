#!/bin/sh
# Stand-in for a system's boot: activates it and starts its units.
exec @out@/bin/switch-to-configuration init
