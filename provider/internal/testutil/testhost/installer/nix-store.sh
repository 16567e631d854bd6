#!/bin/sh
# Comes before the real nix-store in the stand-in installer. Nix builds for the store under /mnt only in its
# build sandbox, which a guest cannot make. So the guest's own store is named as that store's build machine.
PATH=${PATH#/root/installer-bin:}
case "${NIX_REMOTE-} $*" in
*root=/mnt*--realise*) set -- "$@" --max-jobs 0 --builders "local - - 1" ;;
esac
exec nix-store "$@"
