# provider/test/modules supplies the sandbox, the flake, and the variables ssh and public_keys.

variables {
  name       = "web"
  region     = "de"
  size       = "cpu-regular-2vcpu-4gb"
  flake      = "../..#web"
  values     = { name = "first" }
  image_url  = "https://example.org/nixos.qcow2"
  tcp_ports  = [443, "8000-8010"]
  udp_ports  = [51820]
  data_disks = { state = { size_gb = 10 } }

  # `terraform test` cannot apply while an ephemeral variable is left at its default.
  secret_contents = {}
}

run "setup" {
  module {
    source = "./tests/setup"
  }
}

run "bad_input" {
  command = plan

  variables {
    name         = "Web_1"
    region       = "Germany"
    ssh_key_ids  = []
    tcp_ports    = ["http"]
    ssh_cidrs    = []
    boot_disk_gb = 10
  }

  expect_failures = [var.name, var.region, var.ssh_key_ids, var.tcp_ports, var.ssh_cidrs, var.boot_disk_gb]
}

run "private_without_a_route" {
  command = plan

  variables {
    ssh_key_ids = [run.setup.key_ids[0]]
    public_ip   = false
  }

  expect_failures = [var.public_ip]
}

run "bad_private_input" {
  command = plan

  variables {
    ssh_key_ids     = [run.setup.key_ids[0]]
    subnet          = { id = "a", vpc_id = "b", cluster_id = run.setup.cluster_id, ipv4_cidr = "10.20.0.0/24" }
    private_ip      = "10.21.0.5"
    ingress         = [{ ports = 80, cidrs = [] }]
    private_ingress = [{ groups = ["self"] }]
  }

  expect_failures = [var.private_ip, var.ingress, var.private_ingress]
}

run "jump_host_behind_one_of_unknown_key" {
  command = plan

  variables {
    ssh_key_ids = [run.setup.key_ids[0]]
    public_ip   = false
    tcp_ports   = []
    udp_ports   = []
    jump_host = {
      address         = "10.20.0.2"
      private_address = "10.20.0.2"
      cluster_id      = run.setup.cluster_id
      vpc_id          = "b"
      host_key        = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
      ssh_command     = "ssh"
      ssh             = { user = null, port = null, host_key = null, jump_host = "outer", jump_host_key = null }
    }
  }

  expect_failures = [var.jump_host]
}

run "too_dear" {
  command = plan

  variables {
    ssh_key_ids      = [run.setup.key_ids[0]]
    max_monthly_cost = 16
  }

  expect_failures = [terraform_data.budget]
}

run "create" {
  variables {
    ssh_key_ids      = [run.setup.key_ids[0]]
    max_monthly_cost = 17
  }

  assert {
    condition     = endswith(output.running_system, "-nixos-system-first-1")
    error_message = "The server must run the flake's system, built with the values."
  }

  assert {
    condition     = abs(output.monthly_cost - (0.0147 + 0.004 + 35 * 0.00011) * 730) < 0.01
    error_message = "The cost must cover the VM, the address and both disks."
  }

  assert {
    condition     = output.ssh_command == "ssh -i ${output.ssh.private_key_file} root@${output.address}"
    error_message = "The command must name the key and the address."
  }

  assert {
    condition = (
      cloudless_security_group.this.ingress_mode == "allow_listed" &&
      toset([for rule in cloudless_security_group.this.ingress : "${rule.protocol}/${rule.ports}"]) ==
      toset(["tcp/22", "tcp/443", "tcp/8000-8010", "udp/51820"])
    )
    error_message = "The firewall must open SSH and the listed ports, and nothing else."
  }
}

# OpenTofu remembers only the last run, and shows it to an assertion only through a variable.
run "rotate_and_grow" {
  variables {
    before       = run.create
    name         = "www"
    ssh_key_ids  = [run.setup.key_ids[1]]
    cloud_init   = "#cloud-config\n"
    image_url    = "https://example.org/newer.qcow2"
    boot_disk_gb = 30
    data_disks   = { state = { size_gb = 20 }, cache = { size_gb = 5 } }
  }

  assert {
    condition     = output.id == var.before.id && output.data_disk_ids.state == var.before.data_disk_ids.state
    error_message = "Neither the VM nor its disk may be replaced."
  }
}

run "resize" {
  variables {
    before       = run.rotate_and_grow
    boot_disk_gb = 30
    ssh_key_ids  = [run.setup.key_ids[0]]
    size         = "cpu-regular-4vcpu-8gb"
    data_disks   = { state = { size_gb = 20 } }
  }

  assert {
    condition     = output.id != var.before.id && output.host_key == var.before.host_key
    error_message = "A new size must bring a new VM with the old host key."
  }

  assert {
    condition     = output.address == var.before.address && one(cloudless_vm.this.data_disk_ids) == var.before.data_disk_ids.state
    error_message = "The new VM must have the old address and data disk."
  }

  assert {
    condition     = output.running_system == var.before.running_system
    error_message = "The system must stay."
  }
}

run "for_each" {
  module {
    source = "./tests/fleet"
  }

  variables {
    ssh_key_ids = [run.setup.key_ids[0]]
  }

  assert {
    condition     = output.hosts.a.address != output.hosts.b.address && output.hosts.a.cluster_id != output.hosts.b.cluster_id
    error_message = "Each host must have its own address, in its own region."
  }

  assert {
    condition     = output.hosts.a.running_system == null && output.hosts.a.private_address != null
    error_message = "Without deploy, a host must have its addresses and no deployment."
  }
}
