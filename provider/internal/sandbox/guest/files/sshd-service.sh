#!/bin/sh
# Usage: sshd-service start|stop|restart
# Settings in /etc/ssh/sshd_config.d/*.conf come first, and so win. Open sessions survive a stop.
set -eu
pid_file=/run/sshd.pid
read -r PATH </sandbox/path

configuration() {
  port="Port $(cat /sandbox/port)"
  for file in /etc/ssh/sshd_config.d/*.conf; do
    [ -f "$file" ] || continue
    while read -r keyword value || [ -n "$keyword" ]; do
      # sshd adds ports up instead of taking the first.
      if [ "$keyword" = Port ]; then port=; fi
      printf '%s %s\n' "$keyword" "$value"
    done <"$file"
  done
  printf '%s\n' "$port" "ListenAddress $(cat /sandbox/address)" "SetEnv PATH=$PATH" "PidFile $pid_file"
  cat /sandbox/sshd_config
}

running() { [ -s $pid_file ] && kill -0 "$(cat $pid_file 2>/dev/null)" 2>/dev/null; }

start() {
  if running; then return; fi
  rm -f $pid_file
  configuration >/run/sshd_config
  setsid "$(cat /sandbox/sshd)" -D -f /run/sshd_config -e </dev/null >>/var/log/console.log 2>&1 &
  # sshd writes the file once it listens.
  until [ -s $pid_file ]; do
    kill -0 $! 2>/dev/null || exit 1
    sleep 0.01
  done
}

stop() {
  if running; then kill "$(cat $pid_file)"; fi
  while running; do sleep 0.01; done
}

case ${1-} in
start) start ;;
stop) stop ;;
restart) stop && start ;;
*) echo "usage: sshd-service start|stop|restart" >&2 && exit 2 ;;
esac
