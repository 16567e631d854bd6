# shellcheck shell=bash
# Puts each file where nixpkgs' function of this name does.
installShellCompletion() {
  local file name
  for file; do
    name=${file##*/}
    case $name in
    *.bash) install -Dm644 "$file" "${out:?}/share/bash-completion/completions/$name" ;;
    *.fish) install -Dm644 "$file" "$out/share/fish/vendor_completions.d/$name" ;;
    *.zsh) install -Dm644 "$file" "$out/share/zsh/site-functions/_${name%.zsh}" ;;
    *) return 1 ;;
    esac
  done
}
