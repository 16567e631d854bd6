//go:build linux

package deployment_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

// A cost is that of one run of the CLI, with the provider and all else that it starts.
type cost struct {
	cpuSeconds float64
	// providerSeconds is the part of that which the CLI's children took.
	providerSeconds float64
	// peakMB is the resident memory of the largest process.
	peakMB float64
}

// secretsRig is a deployment whose secrets have source files.
type secretsRig struct {
	*tftest.Workspace
	b *testing.B
}

func newSecretsRig(b *testing.B, count, size int) secretsRig {
	store := testhost.NewStore(b, testhost.Nix{})
	host := testhost.Start(b, testhost.Options{})
	rig := secretsRig{tftest.NewWorkspace(b, store.Env()...), b}
	var secrets strings.Builder
	for i := range count {
		// A child's peak memory starts from that of this process, which must therefore stay small.
		file, err := os.Create(rig.Write(fmt.Sprintf("s%d", i), ""))
		testenv.Must(b, err)
		_, err = io.CopyN(file, rand.Reader, int64(size))
		testenv.Must(b, errors.Join(err, file.Close()))
		fmt.Fprintf(&secrets, "s%d = { source_file = \"s%[1]d\" }\n", i)
	}
	rig.Configure(fmt.Sprintf(`resource "cloudless_nixos_deployment" "web" {
  system  = %q
  host    = %q
  ssh     = { private_key_file = %q, config_file = "none" }
  secrets = {
%s}
  confirm_timeout = "10m"
  timeouts { read = "5m" }
}`, store.System(system{}), host.Endpoint(), host.Key.File, &secrets))
	return rig
}

// measure runs the CLI, which must succeed and print want.
func (r secretsRig) measure(want string, args ...string) cost {
	cmd := r.Command(args...)
	var out strings.Builder
	cmd.Stdout = &out
	cmd.Stderr = &out
	testenv.Must(r.b, cmd.Start())
	providerSeconds := childrenSeconds(r.b, cmd.Process.Pid)
	if err := cmd.Wait(); err != nil || !strings.Contains(out.String(), want) {
		r.b.Fatalf("%v, and want %q in:\n%s", err, want, &out)
	}
	state := cmd.ProcessState
	return cost{
		cpuSeconds:      (state.UserTime() + state.SystemTime()).Seconds(),
		providerSeconds: providerSeconds,
		peakMB:          float64(state.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6,
	}
}

// childrenSeconds waits for a process to end, and returns the CPU time of its children. It leaves the process
// to be reaped, since the figure is gone after that.
func childrenSeconds(b *testing.B, pid int) float64 {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, pid, &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT, nil)
	}
	testenv.Must(b, err)
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	testenv.Must(b, err)
	// cutime and cstime are the fields 16 and 17, in hundredths of a second.
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[15:17], " "), &user, &system)
	testenv.Must(b, err)
	return (user + system) / 100
}

// BenchmarkLargeSecrets compares the memory of an apply of ten 15 MB secrets with that of ten small ones.
// It is meant for -benchtime 1x.
func BenchmarkLargeSecrets(b *testing.B) {
	small := newSecretsRig(b, 10, 32).measure("1 added", "apply", "-auto-approve")
	large := newSecretsRig(b, 10, 15e6).measure("1 added", "apply", "-auto-approve")
	b.ReportMetric(large.peakMB, "peak-MB")
	b.ReportMetric(large.peakMB/small.peakMB, "x-small")
}

// BenchmarkManySecrets compares the CPU time of a plan of 250 secrets with that of one secret.
// It is meant for -benchtime 1x.
func BenchmarkManySecrets(b *testing.B) {
	one, many := newSecretsRig(b, 1, 32), newSecretsRig(b, 250, 32)
	one.Run("apply", "-auto-approve")
	many.Run("apply", "-auto-approve")
	baseline := one.measure("No changes", "plan")
	unchanged := many.measure("No changes", "plan")
	many.Write("s7", "rotated")
	changed := many.measure("source_file changed", "plan")
	b.ReportMetric(unchanged.cpuSeconds, "unchanged-cpu-s")
	b.ReportMetric(changed.cpuSeconds, "changed-cpu-s")
	b.ReportMetric(unchanged.providerSeconds, "unchanged-provider-cpu-s")
	b.ReportMetric(changed.providerSeconds, "changed-provider-cpu-s")
	b.ReportMetric(unchanged.cpuSeconds/baseline.cpuSeconds, "x-one")
}
