package guest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const storeDir = "/nix/store/"

// systemFolders hold a Linux distribution's programs and what they need to start.
var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"}

var systemPath = []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// programs names one program of each package that a guest runs.
var programs = []struct {
	name, from string
	optional   bool
}{
	{name: "nix-store", from: "Nix"},
	{name: "sshd", from: "the OpenSSH server"},
	{name: "timeout", from: "coreutils"},
	{name: "setsid", from: "util-linux"},
	{name: "zstd", optional: true},
	// An install over a stock guest uses these.
	{name: "cpio", optional: true},
	{name: "curl", optional: true},
	{name: "find", optional: true},
	{name: "grep", optional: true},
	{name: "gzip", optional: true},
	{name: "sed", optional: true},
	{name: "tar", optional: true},
	{name: "wget", optional: true},
	// The stand-in systems for examples/tiers run these.
	{name: "haproxy", optional: true},
	{name: "perl", optional: true},
}

// tools are the machine's programs as a guest sees them.
type tools struct {
	sshd   string
	bins   []string
	shared []string
	// storeRoots are the tools that live in the machine's Nix store. Their closure
	// is shared too, and registration makes it valid in the guest's own store.
	storeRoots   []string
	registration string
}

func (t tools) path() string {
	return strings.Join(slices.Concat([]string{"/run/current-system/sw/bin", "/sandbox/bin"}, t.bins, systemPath), ":")
}

func findTools(ctx context.Context, nixBin string) (tools, error) {
	var t tools
	for _, folder := range systemFolders {
		if _, err := os.Lstat(folder); err == nil {
			t.shared = append(t.shared, folder)
		}
	}
	for _, program := range programs {
		name := program.name
		if name == "nix-store" && nixBin != "" {
			name = filepath.Join(nixBin, name)
		}
		found, err := lookPath(name)
		if err != nil && program.optional {
			continue
		}
		if err != nil {
			return t, fmt.Errorf("guests need %s: install %s", name, program.from)
		}
		if found = t.share(found); !slices.Contains(systemPath, filepath.Dir(found)) {
			t.bins = append(t.bins, filepath.Dir(found))
		}
		if program.name == "sshd" {
			t.sshd = found
		}
	}
	// On NixOS these two are links into the store.
	t.share("/bin/sh")
	t.share("/usr/bin/env")
	return t, t.shareStoreClosure(ctx)
}

// lookPath also tries the sbin folders, which an ordinary user's PATH leaves out.
func lookPath(name string) (string, error) {
	found, err := exec.LookPath(name)
	for _, dir := range systemPath {
		if err != nil && !filepath.IsAbs(name) {
			found, err = exec.LookPath(filepath.Join(dir, name))
		}
	}
	return found, err
}

// share makes a program visible in the guest and returns its path there.
func (t *tools) share(program string) string {
	target, err := filepath.EvalSymlinks(program)
	if err != nil {
		return program
	}
	if rest, ok := strings.CutPrefix(target, storeDir); ok {
		name, _, _ := strings.Cut(rest, "/")
		t.storeRoots = append(t.storeRoots, storeDir+name)
		return filepath.Join(filepath.Dir(target), filepath.Base(program))
	}
	home, _ := os.UserHomeDir() // without one there is none to hide
	for _, file := range []string{program, target} {
		// A program's libraries lie beside its bin folder.
		prefix := filepath.Dir(filepath.Dir(file))
		if prefix == "/" || prefix == home || prefix == os.TempDir() {
			prefix = file
		}
		if !slices.ContainsFunc(t.shared, func(dir string) bool { return strings.HasPrefix(prefix+"/", dir+"/") }) {
			t.shared = append(t.shared, prefix)
		}
	}
	return program
}

func (t *tools) shareStoreClosure(ctx context.Context) error {
	if len(t.storeRoots) == 0 {
		return nil
	}
	// The machine's store, whichever private one NIX_REMOTE names.
	query := func(args ...string) (string, error) {
		out, err := exec.CommandContext(ctx, "nix-store", append([]string{"--store", "auto"}, args...)...).Output()
		if err != nil {
			return "", fmt.Errorf("reading the closure of the guest's tools: nix-store %s: %w", args[0], err)
		}
		return string(out), nil
	}
	listed, err := query(append([]string{"--query", "--requisites"}, t.storeRoots...)...)
	if err != nil {
		return err
	}
	closure := strings.Fields(listed)
	t.shared = append(t.shared, closure...)
	t.registration, err = query(append([]string{"--dump-db"}, closure...)...)
	return err
}
