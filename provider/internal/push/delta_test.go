package push

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestAMassRebuildSendsLittleMoreThanTheNewHashes(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		old := r.store.Add(system("1", 36, mb/2)...)
		rebuilt := r.store.Add(system("2", 36, mb/2)...)
		top := r.store.Add(file("new", "", noise("new", 100_000), rebuilt))
		r.push(r.request(old))
		if result := r.push(r.request(top, old)); result.Deltas != 37 || result.Sent > 200_000 {
			t.Errorf("%s\n%s", result.Progress, r.log())
		}
	})
}

func TestAPathLargerThanTheWindowGoesAsADeltaAndLeavesNoFiles(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	contents := noise("big", delta.WindowSize+10*mb)
	old := r.store.Add(file("big-1.0", "", contents))
	top := r.store.Add(file("big-1.1", "", slices.Insert(contents, 5*mb, noise("inserted", 100_000)...)))
	r.push(r.request(old))
	// The window must be all that lies in the temporary folder at any time.
	r.limitTemporaryFiles("25M")
	if result := r.push(r.request(top, old)); result.Deltas != 1 || result.Sent > 200_000 {
		t.Errorf("%s\n%s", result.Progress, r.log())
	}
	if left := r.host.Run(listTemporaryFiles); left != "" {
		t.Errorf("left in /tmp: %s", left)
	}
}

func TestPathsGoWholeWhenTheirBaseIsOfNoUse(t *testing.T) {
	t.Parallel()
	const size = 300_000
	for name, spoil := range map[string]func(r *rig, base string){
		"changed on the host":       func(r *rig, base string) { damage(r.t, r.host.Path(base), noise("other", size)) },
		"shorter on the host":       func(r *rig, base string) { damage(r.t, r.host.Path(base), nil) },
		"deleted on the host":       func(r *rig, base string) { r.host.Run(`rm -rf "$1"`, base) },
		"collected on the host":     func(r *rig, _ string) { r.host.Run(`nix-store --gc`) },
		"shorter on the deployer":   func(r *rig, base string) { damage(r.t, r.store.Path(base), nil) },
		"collected on the deployer": func(r *rig, _ string) { r.store.CollectGarbage() },
		"changed on the deployer": func(r *rig, base string) {
			rebuilt := system("2", 1, size)[0].Files["data"].Contents
			damage(r.t, r.store.Path(base), slices.Concat(noise("liba", 100), rebuilt[:size-100]))
		},
		"the host's temporary folder is full": func(r *rig, _ string) { r.limitTemporaryFiles("4K") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, otherOnDeployer, testhost.Link{})
			packages := system("1", 1, size)
			old := r.store.Add(packages...)
			r.host.Copy(r.store, old)
			spoil(r, packages[0].Path)
			if result := r.push(r.request(r.store.Add(system("2", 1, size)...), old)); result.Sent < size {
				t.Errorf("%s\n%s", result.Progress, r.log())
			}
		})
	}
}

func TestDeltasApplyUnderBusyBoxsShell(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	old, top := r.store.Add(system("1", 2, mb/4)...), r.store.Add(system("2", 2, mb/4)...)
	r.host.Copy(r.store, old)
	busybox, err := os.ReadFile(testenv.Tool(t, "busybox"))
	testenv.Must(t, err)
	testenv.Must(t, os.Chmod(testenv.WriteFile(t, r.host.Path("/root/busybox"), string(busybox)), 0o755))
	r.host.Run(`mount --bind /root/busybox /bin/sh`)
	result, err := r.try(r.request(top, old))
	if err != nil || result.Deltas != 3 {
		t.Errorf("%v\n%s", err, r.log())
	}
}

func TestABaseThatTheHostBuiltDifferentlyIsNotTried(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	elsewhere := testhost.NewStore(t, testhost.Nix{})
	r.host.Copy(elsewhere, elsewhere.Add(file("lib", "1", noise("theirs", mb))))
	old, top := r.store.Add(file("lib", "1", noise("ours", mb))), r.store.Add(file("lib", "2", noise("ours", mb)))
	if result := r.push(r.request(top, old)); result.Deltas != 0 || strings.Contains(r.log(), "did not apply") {
		t.Errorf("%s\n%s", result.Progress, r.log())
	}
}

func TestAReferenceThatTheHostsOldSystemLacksIsStillSent(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	elsewhere := testhost.NewStore(t, testhost.Nix{})
	r.host.Copy(elsewhere, elsewhere.Add(file("system", "1", nil)))
	library := r.store.Add(file("lib", "", nil))
	old, top := r.store.Add(file("system", "1", nil, library)), r.store.Add(file("system", "2", nil, library))
	r.push(r.request(top, old))
}

func TestTheRunningSystemServesAsABaseWithoutAHint(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	old := r.store.Add(system("1", 1, mb)...)
	r.host.Copy(r.store, old)
	r.host.Run(`ln -sfn "$1" /run/current-system`, old)
	if result := r.push(r.request(r.store.Add(system("2", 1, mb)...))); result.Sent > mb/10 {
		t.Error(result.Progress)
	}
}

func TestTheDeployerKeepsTwoSystemsAsBasesUntilItForgets(t *testing.T) {
	r := newRig(t, otherOnDeployer, testhost.Link{})
	var systems []string
	for i, build := range []string{"1", "2", "3"} {
		systems = append(systems, r.store.Add(system(build, 1, mb/2)...))
		request := r.request(systems[i])
		request.Identity = r.store.Root
		if result := r.push(request); i > 0 && result.Sent > mb/10 {
			t.Errorf("deploy %d, after a local garbage collection: %s", i+1, result.Progress)
		}
		r.store.CollectGarbage()
	}
	kept := func() []string {
		return slices.DeleteFunc(slices.Clone(systems), func(system string) bool {
			_, err := os.Stat(r.store.Path(system))
			return err != nil
		})
	}
	if !slices.Equal(kept(), systems[1:]) {
		t.Errorf("of %v, the deployer keeps %v", systems, kept())
	}
	testenv.Must(t, Forget(r.store.Root))
	if r.store.CollectGarbage(); len(kept()) > 0 {
		t.Errorf("the deployer still keeps %v", kept())
	}
}

func TestTheBaseIsTheMostAlikePath(t *testing.T) {
	info := func(name, build string, size int64) nixstore.Info {
		return nixstore.Info{Path: nixstore.Path(testhost.StorePath(name, build)), NarSize: size}
	}
	old := []nixstore.Info{
		info("openssl-3.4.0", "", 9*mb), info("openssl-3.4.0-bin", "", mb), info("openssl-1.1.1w", "", 5*mb),
		info("python3.12-requests-2.31.0", "", mb), info("source", "small", mb), info("source", "large", 3*mb),
		info("nixos-system-web-26.05.20260101.abc1234", "", 9000), info("firmware", "", 900*mb),
	}
	for path, want := range map[*nixstore.Info]int{
		new(info("openssl-3.4.1", "new", 8*mb)):                           0,
		new(info("openssl-3.4.0", "new", 5*mb)):                           0,
		new(info("openssl-3.4.1-bin", "new", 9*mb)):                       1,
		new(info("python3.13-requests-2.32.3", "new", mb)):                3,
		new(info("source", "new", 4*mb)):                                  5,
		new(info("nixos-system-web-26.11.20261121.2786a2a", "new", 9000)): 6,
		new(info("firmware", "new", mb)):                                  -1,
		new(info("openssh-10.0", "new", 9*mb)):                            -1,
	} {
		base, _ := newBaseIndex(old).baseFor(*path)
		if got := slices.Index(nixstore.Paths(old), base.Path); got != want {
			t.Errorf("%s got base %d (%s), want %d", path.Path.Name(), got, base.Path, want)
		}
	}
}
