# shellcheck shell=dash
# Notes that a rollback has left a generation. The system is part of the note, since Nix may use a number again.
#
# Arguments: NUMBER SYSTEM

set -e
umask 077
mkdir -p "$LEFT_DIR"
true >"$LEFT_DIR/$1-${2##*/}"
