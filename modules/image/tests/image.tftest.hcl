run "stock_image_needs_an_install" {
  command = plan

  assert {
    condition     = output.needs_install && output.user == "ubuntu" && output.boot_mode == null
    error_message = "Without NixOS in the catalog, the image must be Ubuntu, to install over."
  }

  assert {
    condition     = output.os_image == one([for image in local.catalog : image.id if image.slug == "ubuntu-24-04-x64"])
    error_message = "The default stock image must be Ubuntu 24.04."
  }
}

run "another_stock_image" {
  command = plan

  variables {
    stock_slug = "Debian-12-x64"
  }

  assert {
    condition     = output.needs_install && output.user == "debian"
    error_message = "stock_slug must choose the image, and with it the user."
  }
}

run "own_image_wins" {
  command = plan

  variables {
    url       = "https://example.org/nixos.raw.xz?signature=a"
    boot_mode = "efi"
  }

  assert {
    condition     = output.os_image == var.url && output.boot_mode == "EFI" && output.user == "root" && !output.needs_install
    error_message = "An image URL must be booted as it is."
  }
}

run "unknown_stock_image" {
  command = plan

  variables {
    stock_slug = "plan-9"
  }

  expect_failures = [output.os_image]
}

run "bad_input" {
  command = plan

  variables {
    url       = "http://example.org/nixos.iso"
    boot_mode = "uefi"
  }

  expect_failures = [var.url, var.boot_mode]
}
