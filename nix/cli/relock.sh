#!/usr/bin/env bash
# Usage: relock BASE [FOLDER...]
# Rewrites the lock file entries of the providers that Nix supplies. Every other line stays as it is.
shopt -s extglob
# Bytes, so that text in any encoding comes through unchanged.
LC_ALL=C

cli=${CLOUDLESS_CLI##*/}
usage="Usage: $cli [-chdir=DIR] relock [FOLDER...]

  Mends .terraform.lock.hcl in each FOLDER, by default the current one: providers
  that Nix supplies get its version and checksum. Other entries are left alone."

fail() {
  echo "Error: $1" >&2
  exit 1
}

# Prints "VERSION HASH" for an address: of the locked version while Nix has it, else of the newest.
supplied() {
  local address version hash found=
  while read -r address version hash; do
    [[ $address == "$1" ]] || continue
    found="$version $hash"
    [[ $version != "$2" ]] || break
  done <"$CLOUDLESS_MIRROR/lock"
  echo "$found"
}

# Replaces `block` for a provider that Nix supplies, in the layout that the CLI itself writes.
mend_block() {
  local address=$1 locked='' version hash newline=$'\n'
  [[ ! $block =~ version[[:space:]]*=[[:space:]]*\"([^\"]*)\" ]] || locked=${BASH_REMATCH[1]}
  read -r version hash <<<"$(supplied "$address" "$locked")"
  [[ $version ]] || return 0

  local lines=("${block%%provider*}provider \"$address\" {")
  # Damaged constraints are dropped, and init writes them again.
  local constraints='constraints[[:space:]]*=[[:space:]]*("[-+.,<>=!~ [:alnum:]]*")'
  if [[ $block =~ $constraints ]]; then
    lines+=("  version     = \"$version\"" "  constraints = ${BASH_REMATCH[1]}")
  else
    lines+=("  version = \"$version\"")
  fi
  lines+=("  hashes = [" "    \"$hash\"," "  ]" "}")

  local old=$block
  [[ $block != *$'\r\n'* ]] || newline=$'\r\n'
  printf -v block "%s$newline" "${lines[@]}"
  [[ $block == "$old" ]] || mended+=("$address $version")
}

relock() {
  local folder=$1 file=$1/.terraform.lock.hcl
  [[ -f $file ]] || fail "There is no $file to mend. \`$cli init\` writes one."

  local line address='' block='' text='' mended=()
  local opening=$'^(\xef\xbb\xbf)?[[:space:]]*provider[[:space:]]+"([^"]+)"[[:space:]]*[{]'
  while IFS= read -r line && line+=$'\n' || [[ $line ]]; do
    if [[ $line =~ $opening ]]; then
      [[ ! $address ]] || break
      address=${BASH_REMATCH[2]}
    fi
    block+=$line
    if [[ $address && ${line%%@(#|//)*} == *"}"* ]]; then
      mend_block "$address"
      address=
    fi
    [[ $address ]] || text+=$block block=
  done <"$file"
  [[ ! $address ]] || fail "The entry for $address in $file has no closing brace. Restore the file from version control."

  if ((${#mended[@]} == 0)); then
    echo "$file needs no change."
    return
  fi

  local real new
  real=$(realpath -- "$file")
  new=$(mktemp "$real.XXXXXX") || fail "Cannot write $file. Run relock in a writable copy of the configuration."
  printf %s "$text" >"$new"
  chmod --reference="$real" "$new"
  mv "$new" "$real"

  local entry
  for entry in "${mended[@]}"; do
    echo "$file: $entry"
  done
}

base=$1
shift
for argument; do
  case $argument in
  -h | -help | --help) echo "$usage" && exit ;;
  -no-color) ;;
  -*) fail "relock has no option $argument."$'\n\n'"$usage" ;;
  *) folders+=("$argument") ;;
  esac
done

CDPATH='' cd -- "$base" 2>/dev/null || fail "Cannot enter the folder $base."
for folder in "${folders[@]-.}"; do
  relock "${folder%/}"
done
echo "Run \`$cli init\` next, and commit any change to the lock file."
