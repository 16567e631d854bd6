# shellcheck shell=dash
# Runs a program without input, and ends it and all that it started when the connection goes. Without a terminal,
# sshd would leave it running. The caller keeps standard input open, and writes nothing to it.
#
# Arguments: PROGRAM ARGUMENT...

# A limit of zero is none. timeout is here to lead a process group, to which it passes a signal on.
# shellcheck disable=SC2016 # the inner shell expands it, and words the error for a missing program
timeout 0 /bin/sh -c 'exec "$@"' sh "$@" </dev/null &
program=$!

# A background job gets no standard input unless it names one.
exec 3<&0
{
	read -r _
	kill "$program"
} <&3 >/dev/null 2>&1 &
watcher=$!

wait "$program"
code=$?
kill "$watcher" 2>/dev/null
exit "$code"
