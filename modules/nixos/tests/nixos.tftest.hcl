# provider/test/modules supplies the sandbox, the flake, and the variables ssh_options and public_key.

variables {
  # `terraform test` cannot apply while an ephemeral variable is left at its default.
  secret_contents = {}
}

run "setup" {
  module {
    source = "./tests/setup"
  }
}

run "neither_flake_nor_system" {
  command = plan

  variables {
    host = run.setup.host
  }

  expect_failures = [var.flake]
}

run "values_with_a_remote_build" {
  command = plan

  variables {
    host      = run.setup.host
    flake     = "../..#web"
    values    = { name = "remote" }
    arguments = ["--build-host", run.setup.host]
  }

  expect_failures = [cloudless_nixos_deployment.this]
}

run "build_on_target_with_a_prebuilt_system" {
  command = plan

  variables {
    host            = run.setup.host
    system          = run.setup.system
    build_on_target = true
  }

  expect_failures = [var.build_on_target]
}

run "flake_with_values_and_a_secret" {
  variables {
    host            = run.setup.host
    flake           = "../..#web"
    values          = { name = "first" }
    runtime_values  = { peer = "10.0.0.7" }
    secrets         = { token = { content_wo_version = "1" } }
    secret_contents = { token = "hunter2" }

    health_checks = [
      { command = "grep -x hunter2 /var/lib/cloudless/secrets/token" },
      { command = "grep 10.0.0.7 /var/lib/cloudless/values.json" },
    ]
  }

  assert {
    condition     = endswith(output.running_system, "-nixos-system-first-1") && output.boot_system == output.system
    error_message = "The host must run and boot the flake's system."
  }

  assert {
    condition     = cloudless_nixos_deployment.this.nixos_rebuild == null
    error_message = "Without arguments, nixos-rebuild must not be used."
  }
}

run "values_through_nixos_rebuild" {
  variables {
    host              = run.setup.host
    flake             = "../..#web"
    values            = { name = "second" }
    use_nixos_rebuild = true

    rollout       = { group = "web" }
    hooks         = { before = [{ command = "echo $CLOUDLESS_GROUP $(readlink /run/current-system) >/run/drained" }] }
    health_checks = [{ command = "grep '^web .*-first-1$' /run/drained" }]
  }

  assert {
    condition     = endswith(output.running_system, "-nixos-system-second-1")
    error_message = "nixos-rebuild must deploy the system that was built with the values."
  }
}

run "prebuilt_system" {
  variables {
    host   = run.setup.host
    system = run.setup.system
  }

  assert {
    condition     = endswith(output.running_system, "-nixos-system-prebuilt-1") && length(data.cloudless_nixos_system.this) == 0
    error_message = "The host must run the prebuilt system, with nothing evaluated."
  }
}
