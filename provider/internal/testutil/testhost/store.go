package testhost

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// Store is a deployer's Nix store in a folder of its own.
type Store struct {
	// Root is the folder that holds nix/store, and the value for NIX_REMOTE.
	Root string
	Nix  Nix
	// Busybox is the `busybox` argument for nix/stand-in.
	Busybox string

	home string
	t    testing.TB
}

// TempDir is t.TempDir with a short, plain name, which may hold a Nix store.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "cloudless-test-")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, guest.Remove(dir)) })
	return dir
}

// NewStore makes an empty store.
func NewStore(t testing.TB, nix Nix) *Store {
	t.Helper()
	dir := TempDir(t)
	s := &Store{
		Root:    filepath.Join(dir, "root"),
		Nix:     nix,
		Busybox: filepath.Join(dir, "busybox"),
		home:    filepath.Join(dir, "home"),
		t:       t,
	}
	busybox, err := os.ReadFile(testenv.Tool(t, "busybox"))
	testenv.Must(t, err)
	testenv.Must(t, os.Chmod(testenv.WriteFile(t, filepath.Join(s.Busybox, "busybox"), string(busybox)), 0o755))
	testenv.Output(t, s.Command("nix-store", "--init"))
	return s
}

// Env returns the NAME=value pairs under which programs use this store and its Nix.
func (s *Store) Env() []string {
	path := os.Getenv("PATH")
	if s.Nix.Bin != "" {
		path = s.Nix.Bin + ":" + path
	}
	return []string{"NIX_REMOTE=" + s.Root, "NIX_CONFIG=" + testenv.NixConfig, "PATH=" + path}
}

// Command prepares one of Nix's programs to run on this store.
func (s *Store) Command(name string, args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), s.Nix.Program(s.t, name), args...)
	cmd.Env = append(append(os.Environ(), "HOME="+s.home), s.Env()...)
	return cmd
}

// Run runs one of Nix's programs, which must succeed, and returns its trimmed output.
func (s *Store) Run(name string, args ...string) string {
	s.t.Helper()
	return testenv.Output(s.t, s.Command(name, args...))
}

// CollectGarbage removes every path that has no GC root.
func (s *Store) CollectGarbage() {
	s.t.Helper()
	s.collect("--gc")
}

// Delete removes a path, which must have no GC root.
func (s *Store) Delete(storePath string) {
	s.t.Helper()
	s.collect("--delete", storePath)
}

// collect runs Nix's garbage collector in a PID namespace of its own. Nix keeps each path that any process in
// /proc uses, whatever its store, and tests that run at the same time build the same paths.
func (s *Store) collect(args ...string) {
	s.t.Helper()
	collector := s.Command("nix-store", args...)
	namespaces := []string{"--map-root-user", "--pid", "--fork", "--mount-proc"}
	cmd := exec.CommandContext(s.t.Context(), testenv.Tool(s.t, "unshare"), append(namespaces, collector.Args...)...)
	cmd.Env = collector.Env
	testenv.Output(s.t, cmd)
}

// Path returns where a store path's files lie.
func (s *Store) Path(storePath string) string { return filepath.Join(s.Root, storePath) }

// System holds the arguments of nix/stand-in, which describes each.
type System struct {
	Name            string            `json:"name,omitempty"`
	Version         string            `json:"version,omitempty"`
	Platform        string            `json:"system,omitempty"`
	Page            string            `json:"page,omitempty"`
	SSHD            string            `json:"sshd,omitempty"`
	Units           map[string]Unit   `json:"units,omitempty"`
	Packages        map[string]string `json:"packages,omitempty"`
	References      []string          `json:"references,omitempty"`
	Files           map[string]string `json:"files,omitempty"`
	Kernel          string            `json:"kernel,omitempty"`
	Initrd          string            `json:"initrd,omitempty"`
	KernelModules   string            `json:"kernelModules,omitempty"`
	KernelParams    string            `json:"kernelParams,omitempty"`
	Inhibitors      map[string]string `json:"inhibitors,omitempty"`
	BootLoader      string            `json:"bootLoader,omitempty"`
	Specialisations map[string]System `json:"specialisations,omitempty"`
	OnSwitch        string            `json:"onSwitch,omitempty"`
	OnBootloader    string            `json:"onBootloader,omitempty"`
	OnActivate      string            `json:"onActivate,omitempty"`
	OnBuild         string            `json:"onBuild,omitempty"`
	BuildPlatform   string            `json:"buildSystem,omitempty"`
}

// Unit is a service of a stand-in system. One that is no oneshot counts as started at once, and may fail later.
type Unit struct {
	Script  string `json:"script"`
	Oneshot bool   `json:"oneshot"`
}

const buildSystem = `{ standIn, busybox, file }:
let spec = builtins.fromJSON (builtins.readFile file);
in import standIn (spec // { inherit busybox; references = map builtins.storePath (spec.references or [ ]); })`

// System builds a stand-in system and returns its store path, which has no GC root.
func (s *Store) System(system System) string {
	s.t.Helper()
	return s.Run("nix-build", append(s.systemArguments(system), "--no-out-link")...)
}

// Derivation evaluates a stand-in system and builds nothing. It returns the derivation and the path that it makes.
func (s *Store) Derivation(system System) (derivation, output string) {
	s.t.Helper()
	return s.Instantiate(s.systemArguments(system)...)
}

// Instantiate is Derivation for any arguments of nix-instantiate.
func (s *Store) Instantiate(args ...string) (derivation, output string) {
	s.t.Helper()
	derivation = s.Run("nix-instantiate", append(args, "--no-gc-warning")...)
	return derivation, s.Run("nix-store", "--query", "--outputs", derivation)
}

func (s *Store) systemArguments(system System) []string {
	s.t.Helper()
	spec, err := json.Marshal(system)
	testenv.Must(s.t, err)
	return []string{
		"--expr", buildSystem,
		"--argstr", "standIn", filepath.Join(testenv.Root(s.t), "nix", "stand-in"),
		"--argstr", "busybox", s.Busybox,
		"--argstr", "file", testenv.WriteFile(s.t, filepath.Join(s.t.TempDir(), "system.json"), string(spec)),
	}
}
