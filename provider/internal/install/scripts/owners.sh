#!/bin/sh
# Put before finish.sh. The names are looked up in the new system, whose activation has made its users.

# Usage: account_field FILE NAME_OR_ID COLUMN
account_field() {
  [ -f "/mnt/etc/$1" ] || return 0
  while IFS=: read -r name _ id _ _ home _; do
    if [ "$name" = "$2" ] || [ "$id" = "$2" ]; then
      if [ "$3" = id ]; then echo "$id"; else echo "$home"; fi
      return
    fi
  done <"/mnt/etc/$1"
}

# Usage: account_id FILE NAME_OR_ID
account_id() {
  case $2 in
  root) echo 0 ;;
  *[!0-9]*) account_field "$1" "$2" id ;;
  *) echo "$2" ;;
  esac
}

# Usage: give_to_owner PATH OWNER GROUP
give_to_owner() {
  uid=$(account_id passwd "$2")
  gid=$(account_id group "$3")
  if [ -z "$uid" ] || [ -z "$gid" ]; then
    # userborn and systemd-sysusers make users only at boot.
    echo "cloudless warning: $2:$3 does not exist yet, so $1 belongs to root until a deployment hands it over."
    return
  fi
  chown -h "$uid:$gid" "/mnt$1"

  # The folders that were made for a file in the owner's home must be the owner's too.
  # Many services share the home /var/empty, which activation leaves to root.
  home=$(account_field passwd "$2" home)
  [ -n "$home" ] && [ "$(stat -c %u "/mnt$home" 2>/dev/null)" = "$uid" ] || return 0
  folder=${1%/*}
  while [ "${folder#"$home"/}" != "$folder" ]; do
    chown -h "$uid:$gid" "/mnt$folder"
    folder=${folder%/*}
  done
}
