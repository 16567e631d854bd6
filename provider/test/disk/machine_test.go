//go:build vm && linux && amd64

package disk

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const (
	mebibyte = 1 << 20
	// diskSize is the smallest that the script takes. The files are sparse.
	diskSize = 3 << 30
	// partitioned is a table with one partition, which starts a mebibyte in.
	partitioned = "label: gpt\nstart=1MiB, size=16MiB\n"
)

// A disk is a file that the machine sees as a virtio disk.
type disk struct {
	size   int64
	serial string
	// table is input for sfdisk. With one, the file system is on the first partition.
	table string
	// label names an ext4 file system; without one there is none.
	label string

	file    string
	number  int
	written time.Time
}

func (d *disk) create(t *testing.T, number int) {
	t.Helper()
	d.number = number
	d.file = testenv.WriteFile(t, filepath.Join(t.TempDir(), "disk.raw"), "")
	testenv.Must(t, os.Truncate(d.file, d.size))
	offset := 0
	if d.table != "" {
		sfdisk := tool(t, "sfdisk", "--quiet", "--no-tell-kernel", d.file)
		sfdisk.Stdin = strings.NewReader(d.table)
		testenv.Output(t, sfdisk)
		offset = mebibyte
	}
	if d.label != "" {
		mkfs := tool(t, "mkfs.ext4", "-q", "-F", "-L", d.label, "-E", "offset="+strconv.Itoa(offset), d.file, "16M")
		testenv.Output(t, mkfs)
	}
	d.watch(t)
}

// watch backdates the file, so that any later write or discard shows in its time.
func (d *disk) watch(t *testing.T) {
	t.Helper()
	d.written = time.Unix(1e9, 0)
	testenv.Must(t, os.Chtimes(d.file, d.written, d.written))
}

func (d *disk) touched(t *testing.T) bool {
	t.Helper()
	info, err := os.Stat(d.file)
	testenv.Must(t, err)
	return !info.ModTime().Equal(d.written)
}

// A machine is a QEMU guest with no network. testdata/init.sh is its other half.
type machine struct {
	in      io.Writer
	out     *bufio.Scanner
	console string
}

// boot creates the disks and starts a machine that has them all, unattached.
func boot(t *testing.T, disks ...*disk) *machine {
	t.Helper()
	kernel, modules := testenv.Kernel(t)
	m := &machine{console: filepath.Join(t.TempDir(), "console")}
	args := []string{
		// Without a source of randomness, every new UUID takes a second.
		"-cpu", "qemu64,+rdrand",
		"-accel", "tcg", "-m", "384", "-nodefaults", "-display", "none", "-no-reboot",
		"-kernel", kernel, "-initrd", buildInitramfs(t, modules),
		"-append", "console=ttyS0 quiet panic=-1 random.trust_cpu=on no_timer_check mitigations=off cryptomgr.notests",
		"-serial", "file:" + m.console, "-serial", "stdio",
	}
	for i, d := range disks {
		d.create(t, i)
		args = append(args,
			"-drive", fmt.Sprintf("if=none,id=d%d,format=raw,cache=unsafe,discard=unmap,file=%s", i, d.file),
			"-device", fmt.Sprintf("virtio-blk-pci,drive=d%d,serial=%s", i, d.serial))
	}

	qemu := tool(t, "qemu-system-x86_64", args...)
	qemu.Stderr = os.Stderr
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	in, err := qemu.StdinPipe()
	testenv.Must(t, err)
	out, err := qemu.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, qemu.Start())
	// The end of the test's context kills QEMU, so its status says nothing.
	t.Cleanup(func() { _ = qemu.Wait() })

	m.in, m.out = in, bufio.NewScanner(out)
	m.reply(t)
	return m
}

func (m *machine) reply(t *testing.T) (output string, ok bool) {
	t.Helper()
	var lines []string
	for m.out.Scan() {
		if status, last := strings.CutPrefix(m.out.Text(), "@@ "); last {
			return strings.TrimSpace(strings.Join(lines, "\n")), status == "0"
		}
		lines = append(lines, m.out.Text())
	}
	console, _ := os.ReadFile(m.console)
	t.Fatalf("the machine stopped:\n%s\n%s", strings.Join(lines, "\n"), console)
	return "", false
}

func (m *machine) try(t *testing.T, line string) (output string, ok bool) {
	t.Helper()
	_, err := fmt.Fprintln(m.in, line)
	testenv.Must(t, err)
	return m.reply(t)
}

// run runs a line of shell that must succeed, and returns what it printed.
func (m *machine) run(t *testing.T, line string) string {
	t.Helper()
	output, ok := m.try(t, line)
	if !ok {
		t.Fatalf("%s failed:\n%s", line, output)
	}
	return output
}

func (m *machine) expect(t *testing.T, line, want string) {
	t.Helper()
	if got := m.run(t, line); got != want {
		t.Errorf("%s printed\n%s\nwant\n%s", line, got, want)
	}
}

// refuses runs a line that must fail for the given reason.
func (m *machine) refuses(t *testing.T, line, reason string) {
	t.Helper()
	if output, ok := m.try(t, line); ok || !strings.Contains(output, reason) {
		t.Errorf("%s: succeeded = %t, want a refusal with %q:\n%s", line, ok, reason, output)
	}
}

// attach stands for a boot or a kexec, after which the disks are vda, vdb and so on.
func (m *machine) attach(t *testing.T, disks ...*disk) {
	t.Helper()
	line := "attach"
	for _, d := range disks {
		line += " " + strconv.Itoa(d.number)
	}
	m.run(t, line)
}

// spare fails the test if any of the disks is written to from here to its end.
func (m *machine) spare(t *testing.T, disks ...*disk) {
	t.Helper()
	m.run(t, "sync")
	for _, d := range disks {
		d.watch(t)
	}
	t.Cleanup(func() {
		m.run(t, "sync")
		for _, d := range disks {
			if d.touched(t) {
				t.Errorf("disk %d (%q) was written to", d.number, d.label)
			}
		}
	})
}
