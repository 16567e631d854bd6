# HAProxy's configuration. It uses nothing of nixpkgs, so that the tests can run the very same text.
{
  # Where clients connect, as ADDRESS:PORT.
  listen,
  # { NAME = "ADDRESS"; }
  apps,
}:
let
  server = name: "  server ${name} ${apps.${name}}:8080\n";
in
''
  defaults
    mode http
    timeout connect 5s
    timeout client 30s
    timeout server 30s

  listen app
    bind ${listen}
    # A host is out within a second of being drained. The hook in main.tf waits another for its open requests.
    option httpchk GET /ready
    default-server check inter 500ms fall 2 rise 1
    timeout check 5s
''
+ builtins.concatStringsSep "" (map server (builtins.attrNames apps))
