package deploy

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// addFolder puts a folder of files and links into the deployer's store.
func (f *fixture) addFolder(name string, files, links map[string]string) string {
	f.Helper()
	dir := filepath.Join(f.TempDir(), name)
	for name, text := range files {
		testenv.WriteFile(f, filepath.Join(dir, name), text)
	}
	for name, target := range links {
		testenv.Must(f, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testenv.Must(f, os.Symlink(target, filepath.Join(dir, name)))
	}
	path := f.store.Run("nix-store", "--add", dir)
	f.host.Copy(f.store, path)
	return path
}

func TestTheHostAndTheDeployerDescribeASystemAlike(t *testing.T) {
	f := newFixture(t, system{})
	// As on NixOS, the way to a unit's text leads through several store paths.
	texts := f.addFolder("texts", map[string]string{
		"a.service":      "[Service]\nExecStart=/a 'b' \"$c\" %i\\\n  é",
		"overrides.conf": "[Service]\nX-ReloadIfChanged=true\n",
	}, nil)
	units := f.addFolder("system-units", map[string]string{
		`srv-a\x2db.mount`: "[Mount]\n", "-.slice": "", "not a unit": "x",
		"b@.service": "[Unit]\nWants=alias.service\n",
	}, map[string]string{
		"a.service":                           texts + "/a.service",
		"a.service.d/overrides.conf":          texts + "/overrides.conf",
		"b@1.service.d/overrides.conf":        texts + "/overrides.conf",
		"alias.service":                       "a.service",
		"masked.service":                      "/dev/null",
		"dangling.service":                    texts + "/absent",
		"loop.service":                        "loop.service",
		"multi-user.target.wants/b@1.service": "../b@1.service",
	})
	etc := f.addFolder("etc", map[string]string{"etc/fstab": "/dev/a /srv ext4 rw\n"},
		map[string]string{"etc/systemd/system": units})
	path := f.addFolder("nixos-system", map[string]string{"kernel-params": "quiet", "switch-inhibitors": `{"a":"1"}`},
		map[string]string{"etc": etc + "/etc", "kernel": texts + "/bzImage", "sw": f.old + "/sw"})
	f.host.Run(`ln -sfn "$1" /run/current-system; ln -sfn "$1" /run/booted-system`, path)

	call := f.request(path)
	local, err := DescribeLocal(t.Context(), call.Store, call.System)
	testenv.Must(t, err)
	// A switch from no system starts what the links want, and finds that through an alias.
	started := changes.Predict(changes.Host{System: &changes.System{}}, local, nil).Start
	want := []string{"a.service", "b@1.service", "srv.mount"}
	if !slices.Equal(started, want) || len(local.Units) != 6 {
		t.Errorf("the system starts %q, want %q; its units are %+v", started, want, local.Units)
	}

	host, err := call.open(t.Context())
	testenv.Must(t, err)
	defer host.Close()
	for _, lacking := range []string{"nothing", "gzip"} {
		f.host.Hide(lacking)
		status, err := host.Inspect(t.Context(), Query{List: true, Listed: f.old})
		testenv.Must(t, err)
		if status.Listing == nil {
			t.Fatalf("a host that lacks %s gave no listing", lacking)
		}
		if onHost := changes.Describe(*status.Listing); !reflect.DeepEqual(onHost, local) {
			t.Errorf("a host that lacks %s gave\n%+v\nand the deployer\n%+v", lacking, onHost, local)
		}
		if differing := local.NewBootParts(status.BootedParts); len(status.BootedParts) != 2 || len(differing) > 0 {
			t.Errorf("the booted parts are %v, and the system's %v", status.BootedParts, local.Parts)
		}
	}
	status, err := host.Inspect(t.Context(), Query{List: true, Listed: path})
	if err != nil || status.Listing != nil {
		t.Errorf("the host listed a system that is known, or failed: %v", err)
	}
}
