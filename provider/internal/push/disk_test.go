package push

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// shrinkStore leaves the host's store 4 MB. What was in it stays, since the host's own programs may be.
func shrinkStore(r *rig) { limitStore(r, "size=4M") }

func limitStore(r *rig, tmpfsOptions string) {
	r.host.Run(`mkdir /run/small; mount -t tmpfs -o "$1" none /run/small
		for path in /nix/store/*; do
			small=/run/small/${path##*/}
			if [ -d "$path" ]; then mkdir "$small"; elif [ -f "$path" ]; then : >"$small"; else continue; fi
			mount --bind "$path" "$small"
		done
		mount --rbind /run/small /nix/store`, tmpfsOptions)
}

func TestTooLittleDiskIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	shrinkStore(r)
	packages := system("1", 5, mb)
	err := refused[*DiskError](r, r.request(r.store.Add(packages...)))
	const want = "4.2 MB free, and the missing paths need 5.3 MB"
	if err.Filled || !strings.Contains(err.Error(), want) || r.hostHas(packages[0].Path) {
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
		err := refused[*DiskError](r, request)
		if !strings.Contains(err.Error(), "/nix/store on the host filled up") {
			t.Error(err)
		}
	})
}

func TestTooFewInodesAreNamedBeforeAndDuringTheCopy(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		shrinkStore(r)
		r.host.Run(`mount -o "remount,nr_inodes=$(($(stat -f -c '%c - %d' /nix/store) + 40))" /nix/store`)
		if err := refused[*DiskError](r, r.request(r.store.Add(system("1", 50, 10)...))); err.Filled || !err.Inodes {
			t.Errorf("with more paths than inodes: %+v", *err)
		}

		manyFiles := file("many", "", nil)
		for i := range 50 {
			manyFiles.Files[fmt.Sprint(i)] = testhost.File{}
		}
		err := refused[*DiskError](r, r.request(r.store.Add(manyFiles)))
		if !err.Filled || !strings.Contains(err.Error(), "/nix/store on the host has too few free inodes") {
			t.Errorf("with more files than inodes: %+v", *err)
		}
	})
}

func TestAFullDiskUnderNixsDatabaseIsNamed(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		// Nix gives up the space that it reserves only for a garbage collection.
		r.host.Run(`nix-store --verify; mkdir /run/state; mount -t tmpfs -o size=12M none /run/state
			cp -a /nix/var/nix/. /run/state; mount --bind /run/state /nix/var/nix
			cat /dev/zero >/nix/var/nix/ballast || true`)
		err := refused[*DiskError](r, r.request(r.store.Add(system("1", 3, 10)...)))
		if !strings.Contains(err.Error(), "/nix/var/nix on the host is full") {
			t.Error(err)
		}
	})
}

func TestAHostWithMinFreeGetsToMakeRoom(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		limitStore(r, "size=8M")
		garbage := r.store.Add(file("garbage", "", noise("garbage", 5*mb)))
		r.host.Copy(r.store, garbage)
		top := r.store.Add(system("1", 10, mb/2)...)
		_ = refused[*DiskError](r, r.request(top))

		r.host.Run(`echo "min-free = $1" >>/etc/nix/nix.conf`, fmt.Sprint(2*mb))
		if err := refused[*DiskError](r, r.request(r.store.Add(system("2", 9, mb)...))); err.Filled {
			t.Errorf("more than the whole disk was tried: %v", err)
		}
		result := r.push(r.request(top))
		if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "min-free") || r.hostHas(garbage) {
			t.Errorf("the warnings are %q; the host has the garbage: %v", result.Warnings, r.hostHas(garbage))
		}

		// What is held is no garbage, so this time min-free finds nothing.
		if err := refused[*DiskError](r, r.request(r.store.Add(system("3", 10, mb/2)...))); !err.Filled {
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
		r.host.Run(`nix-store --gc; `+verifyClosure, top)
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
