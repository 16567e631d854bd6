# The provider, laid out as `withPlugins` of Terraform and OpenTofu expects.
{ callPackage }:
let
  pname = "terraform-provider-cloudless";
  address = "registry.terraform.io/cloudless/cloudless";
in
callPackage ./go-package.nix { } {
  inherit pname;
  subPackages = [ "provider/cmd/${pname}" ];

  postInstall = ''
    folder=$out/libexec/terraform-providers/${address}/$version/''${GOOS}_$GOARCH
    mkdir -p "$folder"
    mv "$out/bin/${pname}" "$folder/${pname}_$version"
    rmdir "$out/bin"
  '';

  passthru.provider-source-address = address;
  meta.description = "Terraform and OpenTofu provider that rents Fluence VMs and deploys NixOS";
}
