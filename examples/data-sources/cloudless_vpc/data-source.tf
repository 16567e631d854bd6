data "cloudless_vpc" "backend" {
  name = "backend"
}

data "cloudless_subnets" "backend" {
  vpc_ids = [data.cloudless_vpc.backend.id]
}
