# A stand-in for a NixOS system: a store path with a toplevel's shape, built
# without nixpkgs. Sandbox guests and the tests run it. It is not NixOS.
{
  # A folder outside the store that holds a static `busybox`, the only build tool.
  busybox,
  name ? "stand-in",
  version ? "1",
  # The platform that the system claims to be for.
  system ? buildSystem,
  buildSystem ? builtins.currentSystem,
  # A page to serve over HTTP on port 8080 of the guest's address.
  page ? null,
  # Settings for the guest's sshd, such as "Port 2222".
  sshd ? "",
  # { "NAME.service" = { script = "..."; oneshot = false; }; }
  units ? { },
  # { NAME = VERSION; }: each is a store path of its own in the closure.
  packages ? { },
  # Further store paths for the closure.
  references ? [ ],
  # { "etc/motd" = "text"; }, inside the system's store path. Those in a folder `bin` are programs.
  files ? { },
  # Systems that agree on one of these share that store path.
  kernel ? "6.18",
  initrd ? "1",
  kernelModules ? "1",
  kernelParams ? "console=ttyS0",
  inhibitors ? { },
  # "grub" or "systemd-boot". As on NixOS, the other one is installed only under NIXOS_INSTALL_BOOTLOADER=1.
  bootLoader ? "grub",
  # { NAME = { arguments that differ }; }
  specialisations ? { },
  # Shell commands for three steps of switch-to-configuration. They see $action and $system.
  onSwitch ? "", # before anything else; its exit ends the switch
  onBootloader ? "", # a failure gives status 1
  onActivate ? "", # a failure gives status 2
  # Commands for busybox's shell that run while the system is built. A failure fails the build.
  onBuild ? "",
}@arguments:
let
  inherit (builtins) attrNames concatMap mapAttrs;

  toolbox = builtins.path {
    path = busybox;
    name = "busybox-static";
  };

  # A store path made of a list of { path, kind, content }, kind being text, script or link.
  tree =
    treeName: entries:
    let
      indices = builtins.genList (i: i) (builtins.length entries);
      variables = concatMap (
        i:
        map (field: {
          name = "${field}${toString i}";
          value = (builtins.elemAt entries i).${field};
        }) (attrNames (builtins.elemAt entries i))
      ) indices;
    in
    derivation (
      builtins.listToAttrs variables
      // {
        name = treeName;
        system = buildSystem;
        builder = "${toolbox}/busybox";
        args = [
          "sh"
          ./build.sh
        ];
        inherit toolbox indices;
        passAsFile = map (i: "content${toString i}") indices;
        preferLocalBuild = true;
        allowSubstitutes = false;
      }
    );
  entry = kind: path: content: { inherit kind path content; };
  text = entry "text";
  script = entry "script";
  link = entry "link";
  each = set: make: concatMap (key: make key set.${key}) (attrNames set);

  package = pname: pversion: tree "${pname}-${pversion}" [ (text "version" pversion) ];

  buildStep = derivation {
    name = "build-step-${version}";
    system = buildSystem;
    builder = "${toolbox}/busybox";
    args = [
      "sh"
      "-ec"
      ''
        "$builder" mkdir bin
        "$builder" --install -s bin
        PATH=$PWD/bin
        ${onBuild}
        : >"$out"
      ''
    ];
  };

  site = tree "site-${version}" [ (text "index.html" page) ];
  web."web.service".script = ''
    exec ${toolbox}/busybox httpd -f -p "$(cat /sandbox/address 2>/dev/null || echo 127.0.0.1):8080" -h ${site}
  '';
  unitFiles = unitName: unit: [
    (script "etc/units/${unitName}" "#!/bin/sh\n${unit.script}\n")
    (text "etc/unit-types/${unitName}" (if unit.oneshot or false then "oneshot" else "simple"))
    # Only a plan reads these two, to foretell what a switch does.
    (text "etc/systemd/system/${unitName}" "[Service]\nExecStart=${builtins.hashString "sha256" unit.script}\n")
    (text "etc/systemd/system/multi-user.target.wants/${unitName}" "")
  ];

  specialised = mapAttrs (
    key: changes:
    import ./. (
      arguments
      // {
        name = "${name}-${key}";
        specialisations = { };
      }
      // changes
    )
  ) specialisations;
in
tree "nixos-system-${name}-${version}" (
  [
    (text "nixos-version" version)
    (text "system" system)
    (text "init-interface-version" "systemd 2\n")
    (text "kernel-params" kernelParams)
    (text "switch-inhibitors" (builtins.toJSON inhibitors))
    (text "extra-dependencies" (toString (references ++ each packages (n: v: [ (package n v) ]))))
    (text "etc/sshd.conf" sshd)
    (text "etc/inhibitors" (builtins.concatStringsSep "" (each inhibitors (k: v: [ "${k} ${v}\n" ]))))
    (text "hooks/switch" onSwitch)
    (text "hooks/bootloader" onBootloader)
    (text "hooks/activate" onActivate)
    (link "kernel" "${package "linux" kernel}/version")
    (link "initrd" "${package "initrd" initrd}/version")
    (link "kernel-modules" (package "kernel-modules" kernelModules))
    (script "init" (builtins.readFile ./init.sh))
    (script "bin/switch-to-configuration" (
      builtins.replaceStrings [ "@bootLoader@" ] [ bootLoader ] (
        builtins.readFile ./switch-to-configuration.sh
      )
    ))
    (script "bin/install-${bootLoader}.sh" (builtins.readFile ./install-bootloader.sh))
    (script "sw/bin/systemctl" (builtins.readFile ./systemctl.sh))
  ]
  ++ (if onBuild == "" then [ ] else [ (link "build-step" buildStep) ])
  ++ each ((if page == null then { } else web) // units) unitFiles
  ++ each files (path: content: [ ((if baseNameOf (dirOf path) == "bin" then script else text) path content) ])
  ++ each specialised (key: toplevel: [ (link "specialisation/${key}" toplevel) ])
)
