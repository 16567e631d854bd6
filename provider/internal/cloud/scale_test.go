package cloud_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/acctest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

const fleetHCL = `
resource "cloudless_security_group" "all" {
  cluster_id = local.cluster_id
  name       = "all"
}
resource "cloudless_storage" "data" {
  count      = 50
  cluster_id = local.cluster_id
  name       = "data-${count.index}"
  volume_gb  = 1
}
resource "cloudless_public_ip" "ip" {
  count      = 50
  cluster_id = local.cluster_id
  name       = "ip-${count.index}"
}
resource "cloudless_vm" "vm" {
  count            = 50
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id
  name             = "vm-${count.index}"
  data_disk_ids    = [cloudless_storage.data[count.index].id]
  boot_disk {
    volume_gb = 25
    image_id  = local.image_id
  }
}
resource "cloudless_vm_public_ip_attachment" "ip" {
  count        = 50
  vm_id        = cloudless_vm.vm[count.index].id
  public_ip_id = cloudless_public_ip.ip[count.index].id
}
resource "cloudless_security_group_attachment" "group" {
  count                = 50
  network_interface_id = cloudless_vm.vm[count.index].network_interface_ids[0]
  security_group_id    = cloudless_security_group.all.id
}
`

// BenchmarkPlan251 counts the requests of a real CLI's plan of 251 resources.
func BenchmarkPlan251(b *testing.B) {
	target, w := acctest.Start(b, sandboxtest.Options{}), tftest.NewWorkspace(b)
	target.Sandbox.SetBalance("1000000")
	w.Configure(hcl(target, fleetHCL))
	w.Run("apply", "-auto-approve")
	target.Sandbox.ResetRequests()
	for b.Loop() {
		w.Run("plan", "-detailed-exitcode")
	}
	b.ReportMetric(float64(target.Sandbox.Count(""))/float64(b.N), "requests/op")
}

// BenchmarkTenfold compares 500 servers with 50. It leaves the CLI out, whose own time grows faster than its graph.
func BenchmarkTenfold(b *testing.B) {
	small, large := measureFleet(b, 50), measureFleet(b, 500)
	for unit := range small {
		b.ReportMetric(small[unit], "50-"+unit)
		b.ReportMetric(large[unit], "500-"+unit)
		b.ReportMetric(large[unit]/small[unit], "ratio-"+unit)
	}
}

// cpuTime is that of the provider and the sandbox together. Unlike the clock, it holds on a busy machine.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testenv.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measureFleet(b *testing.B, servers int) map[string]float64 {
	cloud := sandboxtest.New(b, sandboxtest.Options{})
	cloud.SetBalance("1000000")
	driver := plugintest.New(b, cloud)
	figures := map[string]float64{}
	measure := func(name string, rounds int, step func()) {
		cloud.ResetRequests()
		start := cpuTime(b)
		for range rounds {
			step()
		}
		figures[name+"-cpu-s"] = (cpuTime(b) - start).Seconds() / float64(rounds)
		figures[name+"-requests"] = float64(cloud.Count("")) / float64(rounds)
	}
	measure("apply", 1, func() { plugintest.ApplyFleet(b, driver, servers) })
	// Both sizes do the same work in all, so that neither escapes the garbage collector.
	measure("refresh", 1500/servers, func() { testenv.Must(b, driver.Refresh(b.Context())) })
	return figures
}
