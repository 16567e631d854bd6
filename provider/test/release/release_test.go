// Package release_test checks the ways to get the provider and the cloudless command without Nix.
package release_test

import (
	"archive/zip"
	"crypto/sha256"
	"debug/elf"
	"debug/macho"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

var compile = flag.Bool("compile", false,
	"release the real provider, which takes minutes; otherwise a stand-in for `go build` writes the binaries")

const project = "terraform-provider-cloudless"

var platforms = []string{"darwin_amd64", "darwin_arm64", "linux_amd64", "linux_arm64"}

func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

func command(t *testing.T, dir string, env []string, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, name), args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return cmd
}

// tagged returns a copy of the working tree as a repository with one commit, the same on every call.
func tagged(t *testing.T, tag string) string {
	t.Helper()
	dir := t.TempDir()
	testrepo.CopyCheckout(t, dir)
	testrepo.Commit(t, dir)
	testrepo.Git(t, dir, "tag", tag)
	testrepo.Git(t, dir, "remote", "add", "origin", "https://example.org/cloudless/"+project)
	return dir
}

// releaser returns goreleaser's environment, with a throwaway signing key.
func releaser(t *testing.T) []string {
	t.Helper()
	// The agent's socket needs a short path.
	env := []string{"GNUPGHOME=" + testhost.TempDir(t), "GPG_FINGERPRINT=release@example.org"}
	t.Cleanup(func() {
		stop := exec.Command(testenv.Tool(t, "gpgconf"), "--kill", "all")
		stop.Env = append(os.Environ(), env...)
		testenv.Output(t, stop)
	})
	// The Terraform registry takes no elliptic-curve keys.
	testenv.Output(t, command(t, "", env, "gpg", "--batch", "--passphrase=",
		"--quick-generate-key", "release@example.org", "rsa2048", "sign"))

	if !*compile {
		standIn, err := filepath.Abs("testdata/go.sh")
		testenv.Must(t, err)
		bin := t.TempDir()
		testenv.Must(t, os.Symlink(standIn, filepath.Join(bin, "go")))
		env = append(env, "PATH="+bin+":"+os.Getenv("PATH"), "REAL_GO="+testenv.Tool(t, "go"))
	}
	return env
}

// snapshot releases a checkout and returns the path of each file, less its ending.
func snapshot(t *testing.T, dir string, env []string) (prefix string) {
	t.Helper()
	testenv.Output(t, command(t, dir, env, "goreleaser", "release", "--snapshot", "--parallelism=1", "--timeout=1h"))
	sums, err := filepath.Glob(filepath.Join(dir, "dist", project+"_"+version.String()+"*_SHA256SUMS"))
	if err != nil || len(sums) != 1 {
		t.Fatalf("checksum files: %v %v", sums, err)
	}
	return strings.TrimSuffix(sums[0], "SHA256SUMS")
}

// binary returns the provider from an archive, under the name that the CLIs look for.
func binary(t *testing.T, prefix, platform string) string {
	t.Helper()
	name := strings.Replace(strings.TrimSuffix(filepath.Base(prefix), "_"), "_", "_v", 1)
	return program(t, prefix+platform+".zip", name)
}

// commandArchive returns the path of the cloudless command's archive.
func commandArchive(prefix, platform string) string {
	name := strings.Replace(filepath.Base(prefix), project, "cloudless", 1)
	return filepath.Join(filepath.Dir(prefix), name+platform+".zip")
}

// program returns a program from an archive, which must hold only that and the licence.
func program(t *testing.T, path, name string) string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	testenv.Must(t, err)
	defer archive.Close()
	if names, _ := fs.Glob(archive, "*"); !slices.Equal(names, []string{"LICENSE", name}) {
		t.Errorf("%s holds %v", path, names)
	}
	info, err := fs.Stat(archive, name)
	testenv.Must(t, err)
	if info.Mode().Perm() != 0o755 {
		t.Errorf("%s has mode %v", name, info.Mode())
	}
	content, err := fs.ReadFile(archive, name)
	testenv.Must(t, err)
	return string(content)
}

func TestSnapshotRelease(t *testing.T) {
	t.Parallel()
	env := releaser(t)
	dir := tagged(t, "v"+version.String())
	prefix := snapshot(t, dir, env)
	sums := testrepo.ReadFile(t, prefix+"SHA256SUMS")

	t.Run("checksums cover the provider's archives and the manifest", func(t *testing.T) {
		files := map[string]string{"manifest.json": filepath.Join(dir, "terraform-registry-manifest.json")}
		for _, platform := range platforms {
			files[platform+".zip"] = prefix + platform + ".zip"
			binary(t, prefix, platform)
		}
		var want string
		for _, name := range slices.Sorted(maps.Keys(files)) {
			sum := sha256.Sum256([]byte(testrepo.ReadFile(t, files[name])))
			want += fmt.Sprintf("%x  %s%s\n", sum, filepath.Base(prefix), name)
		}
		if sums != want {
			t.Errorf("SHA256SUMS is:\n%swant:\n%s", sums, want)
		}
	})

	t.Run("the signature is detached and binary", func(t *testing.T) {
		testenv.Output(t, command(t, dir, env, "gpg", "--verify", prefix+"SHA256SUMS.sig", prefix+"SHA256SUMS"))
		if strings.HasPrefix(testrepo.ReadFile(t, prefix+"SHA256SUMS.sig"), "-----BEGIN") {
			t.Error("the signature is armoured")
		}
	})

	t.Run("the command has a signed archive for each platform", func(t *testing.T) {
		for _, platform := range platforms {
			archive := commandArchive(prefix, platform)
			program(t, archive, "cloudless")
			testenv.Output(t, command(t, dir, env, "gpg", "--verify", archive+".sig", archive))
		}
	})

	t.Run("a later release in another folder and time zone has the same bytes", func(t *testing.T) {
		other := tagged(t, "v"+version.String())
		later := time.Now().Add(time.Hour)
		testenv.Must(t, os.Chtimes(filepath.Join(other, "LICENSE"), later, later))
		second := snapshot(t, other, append(env, "TZ=Asia/Tokyo"))
		if again := testrepo.ReadFile(t, second+"SHA256SUMS"); again != sums {
			t.Errorf("first:\n%ssecond:\n%s", sums, again)
		}
		for _, platform := range platforms {
			first := testrepo.ReadFile(t, commandArchive(prefix, platform))
			if testrepo.ReadFile(t, commandArchive(second, platform)) != first {
				t.Errorf("the command's archives for %s differ", platform)
			}
		}
	})

	if *compile {
		checkBinaries(t, prefix)
	}
}

func checkBinaries(t *testing.T, prefix string) {
	t.Run("binaries are static and for their platform", func(t *testing.T) {
		for arch, want := range map[string]struct {
			linux  elf.Machine
			darwin macho.Cpu
		}{"amd64": {elf.EM_X86_64, macho.CpuAmd64}, "arm64": {elf.EM_AARCH64, macho.CpuArm64}} {
			linux, err := elf.NewFile(strings.NewReader(binary(t, prefix, "linux_"+arch)))
			testenv.Must(t, err)
			darwin, err := macho.NewFile(strings.NewReader(binary(t, prefix, "darwin_"+arch)))
			testenv.Must(t, err)
			if linux.Machine != want.linux || darwin.Cpu != want.darwin || linux.Section(".interp") != nil {
				t.Errorf("%s: Linux has %v with loader %v, macOS has %v", arch, linux.Machine, linux.Section(".interp"), darwin.Cpu)
			}
		}
	})

	t.Run("both CLIs run the archive from a mirror", func(t *testing.T) {
		platform := runtime.GOOS + "_" + runtime.GOARCH
		u := newUser(t)
		for _, registry := range []string{"registry.terraform.io", "registry.opentofu.org"} {
			folder := filepath.Join(u.home, ".terraform.d/plugins", registry, "cloudless/cloudless")
			testenv.WriteFile(t, filepath.Join(folder, filepath.Base(prefix)+platform+".zip"),
				testrepo.ReadFile(t, prefix+platform+".zip"))
		}
		u.usesProvider(t, "cloudless/cloudless", strings.Split(filepath.Base(prefix), "_")[1])
	})

	t.Run("make install gives the same bytes from an empty build cache", func(t *testing.T) {
		platform := runtime.GOOS + "_" + runtime.GOARCH
		u := newUser(t)
		installed := u.install(t, "GOCACHE="+t.TempDir())
		if testrepo.ReadFile(t, installed) != binary(t, prefix, platform) {
			t.Error("the providers differ")
		}
		released := program(t, commandArchive(prefix, platform), "cloudless")
		if testrepo.ReadFile(t, filepath.Join(u.home, ".local/bin/cloudless")) != released {
			t.Error("the commands differ")
		}
	})
}

func TestTagMustMatchTheVersion(t *testing.T) {
	t.Parallel()
	out, err := command(t, tagged(t, "v999.0.0"), nil, "goreleaser", "release", "--skip=publish,sign").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "The tag v999.0.0 does not match") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestGoreleaserAcceptsTheConfiguration(t *testing.T) {
	t.Parallel()
	testenv.Output(t, command(t, tagged(t, "v"+version.String()), nil, "goreleaser", "check"))
}
