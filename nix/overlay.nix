final: prev: {
  terraform-provider-cloudless = final.callPackage ./provider.nix { };
  cloudless = final.callPackage ./command.nix { };
  cloudless-sandbox = final.callPackage ./sandbox.nix { };

  # The set that `withPlugins` passes to its argument names providers NAMESPACE_TYPE.
  terraform-providers = prev.terraform-providers // {
    cloudless_cloudless = final.terraform-provider-cloudless;
  };
}
