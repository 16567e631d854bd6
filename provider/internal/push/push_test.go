package push

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestOnlyMissingPathsAreSent(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		packages := system("1", 20, mb)
		top := r.store.Add(packages...)
		r.host.Copy(r.store, packages[0].Path)

		if first := r.push(r.request(top)); first.Paths != 20 || first.Sent > 20*mb {
			t.Errorf("with one of 21 paths on the host: %s", first.Progress)
		}
		if again := r.push(r.request(top)); again.Paths != 0 || again.Sent > 50_000 {
			t.Errorf("with all paths on the host: %s", again.Progress)
		}
	})
}

func TestEveryKindOfFileArrivesAndNoneIsRun(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	link := testhost.Package{Path: testhost.StorePath("link", ""), Files: map[string]testhost.File{"": {Target: ")"}}}
	empty := testhost.Package{Path: testhost.StorePath("empty?=+", "")}
	top := r.store.Add(link, empty, testhost.Package{
		Path: testhost.StorePath("foreign", ""), References: []string{link.Path, empty.Path},
		Files: map[string]testhost.File{
			"bin/switch-to-configuration": {Contents: []byte("\x7fELF for another machine"), Executable: true},
			"(/)/contents":                {Contents: []byte(")")},
			"name":                        {},
		},
	})
	if result := r.push(r.request(top)); result.Paths != 3 {
		t.Error(result.Progress)
	}
}

func TestPathsAreCompressedOnASlowLink(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{RoundTrip: 20 * time.Millisecond, BitsPerSecond: 20e6})
	top := r.store.Add(file("text", "", bytes.Repeat(noise("line", 10_000), 1000)))
	if result := r.push(r.request(top)); result.Sent > mb {
		t.Error(result.Progress)
	}
}

func TestAHostWithoutZstdOrTextToolsGetsWholePaths(t *testing.T) {
	r := newRig(t, otherOnDeployer, testhost.Link{})
	old, top := r.store.Add(system("1", 4, mb/4)...), r.store.Add(system("2", 4, mb/4)...)
	r.host.Copy(r.store, old)
	r.host.Hide("zstd", "grep", "sed", "awk", "find", "tar", "bash")
	if result := r.push(r.request(top, old)); result.Deltas != 0 || !strings.Contains(r.log(), "no zstd") {
		t.Errorf("%s\n%s", result.Progress, r.log())
	}
}

// While the host's answers are held back, all that needs none of them must still go out.
func TestManyTinyPathsGoOutWithoutWaitingForTheHost(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	var chain []testhost.Package
	for i := range 500 {
		unit := file(fmt.Sprint("unit-", i), "", noise(fmt.Sprint(i), 1000))
		if i > 0 {
			unit.References = []string{chain[i-1].Path, chain[i/2].Path}
		}
		chain = append(chain, unit)
	}
	request := r.request(r.store.Add(chain...))

	// The first import waits for this lock, so the host confirms nothing until it is free.
	lock := r.host.Command(`exec 3>"$1.lock"; flock 3; echo locked; cat`, chain[0].Path)
	unlock, err := lock.StdinPipe()
	testenv.Must(t, err)
	locked, err := lock.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, lock.Start())
	_, err = locked.Read(make([]byte, 1))
	testenv.Must(t, err)
	request.Before = func(context.Context) error {
		r.relay.After(500*1000, func() { unlock.Close() })
		return nil
	}
	r.push(request)
	testenv.Must(t, lock.Wait())
}

func TestASmallChangeCostsTheSameWhateverTheClosure(t *testing.T) {
	r := newRig(t, otherOnDeployer, testhost.Link{})
	sent := map[int]int64{}
	for _, libraries := range []int{5, 300} {
		build := fmt.Sprint(libraries)
		bulk := r.store.Add(system(build, libraries, 10)...)
		old := r.store.Add(file("top", build+"a", []byte("a"), bulk))
		top := r.store.Add(file("top", build+"b", []byte("b"), bulk))
		r.push(r.request(old))
		sent[libraries] = r.push(r.request(top, old)).Sent
	}
	if sent[300] > sent[5]+1000 {
		t.Errorf("bytes sent, by the number of unchanged paths: %v", sent)
	}
}

func TestSignaturesAndContentAddressesArriveIntact(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		dir := t.TempDir()
		source := r.store.Run("nix-store", "--add", testenv.WriteFile(t, filepath.Join(dir, "source"), "text"))
		top := r.store.Add(file("top", "", nil, source))
		r.store.Run("nix-store", "--generate-binary-cache-key", "cache-1", dir+"/secret", dir+"/public")
		r.store.Run("nix", "--extra-experimental-features", "nix-command", "store", "sign", "--key-file", dir+"/secret", top)

		r.push(r.request(top))
		const show = `nix --extra-experimental-features nix-command path-info --sigs "$1"`
		info := r.store.Run("nix", "--extra-experimental-features", "nix-command", "path-info", "--sigs", top)
		want := strings.Fields(info)[1]
		if got := r.host.Run(show, top); !strings.HasPrefix(want, "cache-1:") || !strings.Contains(got, want) {
			t.Errorf("the host has %q, want the signature %q", got, want)
		}
		if got := r.host.Run(show, source); !strings.Contains(got, "ca:fixed:r:sha256:") {
			t.Errorf("the host has %q, want a content address", got)
		}
	})
}

func TestNothingIsWrittenWhenTheCallerRefuses(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	top := r.store.Add(file("top", "", nil))
	request := r.request(top)
	refusal := &remote.LostError{Err: errors.New("this is the caller's own error")}
	request.Before = func(context.Context) error { return refusal }
	if got := refused[*remote.LostError](r, request); got != refusal || r.hostHas(top) {
		t.Errorf("got %v; the host has the path: %v", got, r.hostHas(top))
	}
	r.awaitQuiet()
}

func TestAPathThatTheDeployerLacksIsNamed(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	absent := testhost.StorePath("absent", "")
	if err := refused[*nixstore.MissingError](r, r.request(absent)); string(err.Path) != absent {
		t.Error(err)
	}
}

func TestADamagedLocalPathIsNamedAndNeverBecomesValid(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	damages := map[string]string{"changed": "BBBBBBBBBBBB", "shorter": "", "longer": strings.Repeat("A", 100)}
	for name, contents := range damages {
		top := r.store.Add(file(name, "", []byte("AAAAAAAAAAAA")))
		damage(t, r.store.Path(top), []byte(contents))
		if err := refused[*DamagedError](r, r.request(top)); string(err.Path) != top || r.hostHas(top) {
			t.Errorf("%s: %v; the host has the path: %v", name, err, r.hostHas(top))
		}
	}
}

// damage rewrites the data of a store path behind Nix's back.
func damage(t *testing.T, dir string, contents []byte) {
	t.Helper()
	name := filepath.Join(dir, "data")
	testenv.Must(t, os.Chmod(name, 0o644))
	testenv.Must(t, os.WriteFile(name, contents, 0o644))
}

func TestOneSessionPerConnectionIsEnough(t *testing.T) {
	r := newRig(t, otherOnDeployer, testhost.Link{})
	r.host.ConfigureSSHD("MaxSessions 1")
	r.push(r.request(r.store.Add(system("1", 14, mb)...)))
}

func TestAHostWithoutNixIsToldSo(t *testing.T) {
	r := newRig(t, mix{}, testhost.Link{})
	r.host.Hide("nix-store")
	err := refused[*HostError](r, r.request(r.store.Add(file("top", "", nil))))
	if !strings.Contains(err.Error(), "nix-store") {
		t.Error(err)
	}
}

func TestAnUntrustedUserImportsThroughSudo(t *testing.T) {
	testhost.NeedSeveralUsers(t)
	r := newRig(t, otherOnHost, testhost.Link{})
	r.config.User = testhost.User
	old, top := r.store.Add(system("1", 2, mb/4)...), r.store.Add(system("2", 2, mb/4)...)
	r.push(r.request(old))
	if result := r.push(r.request(top, old)); result.Deltas == 0 {
		t.Error(result.Progress)
	}

	r.host.Hide("sudo")
	unsigned := r.store.Add(file("unsigned", "", nil))
	if err := refused[*remote.SudoError](r, r.request(unsigned)); r.hostHas(unsigned) {
		t.Errorf("the host has the path, though %v", err)
	}
}
