data "cloudless_cluster" "main" {
  region    = "DE"
  city_code = "FRA"
}
