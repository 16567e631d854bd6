//go:build linux

package deployment_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

// BenchmarkFiftyHosts reports the provider's peak memory in a rollout whose fifty hosts all start at once: first of
// a whole system, then of an update that is partly deltas. It is meant for -benchtime 1x.
func BenchmarkFiftyHosts(b *testing.B) {
	const limitMB = 500
	store := testhost.NewStore(b, testhost.Nix{})
	key := testhost.NewKey(b)
	var endpoints []string
	for range 50 {
		endpoints = append(endpoints, testhost.Start(b, testhost.Options{Key: key}).Endpoint())
	}
	list, err := json.Marshal(endpoints)
	testenv.Must(b, err)
	workspace := tftest.NewWorkspace(b, store.Env()...)

	for _, version := range []string{"create", "update"} {
		// The provider is the parent of a local hook, and the hook of the last host sees its peak.
		workspace.Configure(fmt.Sprintf(`resource "cloudless_nixos_deployment" "app" {
  for_each        = toset(%s)
  host            = each.value
  system          = %q
  ssh             = { private_key_file = %q, config_file = "none" }
  confirm_timeout = "10m"
  rollout         = { group = "app", max_parallel = 10 }
  hooks           = { after = [{ local = true, command = "grep VmHWM /proc/$PPID/status >peak" }] }
  timeouts { read = "10m" }
}`, list, store.System(system{Version: version, References: addPackages(store, version)}), key.File))
		workspace.Run("apply", "-auto-approve", "-parallelism=50")

		peak, err := os.ReadFile(filepath.Join(workspace.Dir, "peak"))
		testenv.Must(b, err)
		var kibibytes float64
		_, err = fmt.Sscanf(string(peak), "VmHWM: %f kB", &kibibytes)
		testenv.Must(b, err)
		megabytes := kibibytes * 1024 / 1e6
		b.ReportMetric(megabytes, version+"-peak-MB")
		if megabytes >= limitMB {
			b.Errorf("the %s took %.0f MB, want less than %d", version, megabytes, limitMB)
		}
	}
}

// addPackages returns 200 store paths of 40 MB together, which compress to half. Between versions, one that fills
// the window of a delta differs in its last bytes, and a smaller one gives way to another package.
func addPackages(store *testhost.Store, version string) (paths []string) {
	random := rand.NewChaCha8([32]byte{})
	var packages []testhost.Package
	add := func(name string, size int, ending string) {
		noise := make([]byte, size/2)
		_, _ = random.Read(noise) // It never fails.
		file := testhost.File{Contents: append(hex.AppendEncode(nil, noise), ending...)}
		path := testhost.StorePath(name+"-1.0", ending)
		packages = append(packages, testhost.Package{Path: path, Files: map[string]testhost.File{"": file}})
		paths = append(paths, path)
	}
	for i := range 198 {
		add(fmt.Sprintf("small%d", i), 20_000, "")
	}
	add("rebuilt", 26_000_000, version)
	random.Seed(sha256.Sum256([]byte(version)))
	add("only-in-"+version, 10_000_000, "")
	store.Add(packages...)
	return paths
}
