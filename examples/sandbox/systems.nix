# Three versions of a stand-in system. `busybox` is a folder that holds a static busybox.
{ busybox }:
let
  web =
    version: settings:
    import ../../nix/stand-in (
      {
        inherit busybox version;
        name = "web";
        page = "Hello from version ${version}";
      }
      // settings
    );
in
{
  first = web "1" { };
  second = web "2" { };
  lockout = web "3" { sshd = "PubkeyAuthentication no"; };
}
