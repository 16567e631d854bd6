package push

import (
	"context"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// shrinkStore leaves the host's store 4 MB. What was in it stays, since the host's own programs may be.
func shrinkStore(r *rig) {
	r.host.Run(`mkdir /run/small; mount -t tmpfs -o size=4M none /run/small
		for path in /nix/store/*; do
			small=/run/small/${path##*/}
			if [ -d "$path" ]; then mkdir "$small"; elif [ -f "$path" ]; then : >"$small"; else continue; fi
			mount --bind "$path" "$small"
		done
		mount --rbind /run/small /nix/store`)
}

func TestTooLittleDiskIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	shrinkStore(r)
	packages := system("1", 5, mb)
	err := refused[*DiskError](r, r.request(r.store.Add(packages...)))
	if err.Filled || !strings.Contains(err.Error(), "4.2 MB free, and the missing paths need 5.3 MB") || r.hostHas(packages[0].Path) {
		t.Errorf("%v; the host has a path: %v", err, r.hostHas(packages[0].Path))
	}
	r.push(r.request(packages[0].Path))
}

func TestADiskThatFillsDuringTheCopyIsNamed(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		shrinkStore(r)
		request := r.request(r.store.Add(system("1", 3, mb)...))
		request.Before = func(context.Context) error {
			r.host.Run(`head -c 3M /dev/zero >/nix/store/ballast`)
			return nil
		}
		if err := refused[*DiskError](r, request); !strings.Contains(err.Error(), "/nix/store on the host filled up") {
			t.Error(err)
		}
	})
}

func TestGarbageCollectionOnTheHostDoesNoHarmUntilRelease(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		// The host has a part of the closure and the bases of the rest, all without a root.
		old := r.store.Add(system("1", 30, 50_000)...)
		top := r.store.Add(file("top", "", nil, old, r.store.Add(system("2", 30, 50_000)...)))
		r.host.Copy(r.store, old)

		collector := r.host.Command(`until [ -e /run/stop ]; do nix-store --gc; done`)
		request := r.request(top, old)
		request.Before = func(context.Context) error {
			r.host.Run(`nix-store --gc`)
			return collector.Start()
		}
		result, err := r.try(request)
		r.host.Run(`touch /run/stop`)
		testenv.Must(t, err)
		_ = collector.Wait() // a collection may fail, on a path that is just being made
		r.host.Run(`nix-store --gc; closure=$(nix-store --query --requisites "$1"); nix-store --verify-path $closure`, top)
		if result.TotalPaths != 32 {
			t.Errorf("%s\n%s", result.Progress, r.log())
		}

		result.Release()
		r.awaitQuiet()
		if r.host.Run(`nix-store --gc`); r.hostHas(top) {
			t.Error("the closure is still held")
		}
	})
}

func TestAnotherRootGetsThePathsAndHasItsOwnRoom(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		shrinkStore(r)
		top := r.store.Add(system("1", 5, mb)...)
		request := r.request(top)
		request.Root = "/mnt"
		_, err := r.try(request)
		testenv.Must(t, err)
		r.host.Run(`export NIX_REMOTE=/mnt; nix-store --verify-path $(nix-store --query --requisites "$1")`, top)
		if r.hostHas(top) {
			t.Error("the path is in the host's own store")
		}
	})
}
