package nixeval

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestTheSystemsOfRecentPlansSurviveGarbageCollection(t *testing.T) {
	f := newFixture(t, testhost.Nix{}, "infra")
	build := func(value string) nixstore.Path {
		return f.system(f.dir+"#echo", Request{Build: true, Values: text(t, value)}).Path
	}
	kept := func(paths []nixstore.Path) (count int) {
		f.store.Run("nix-store", "--gc")
		for _, path := range paths {
			if f.has(path) {
				count++
			}
		}
		return count
	}

	var fleet, later []nixstore.Path
	for host := range keptRuns + 1 {
		fleet = append(fleet, build(fmt.Sprint("host ", host)))
	}
	for plan := range keptRuns {
		if plan == keptRuns-1 && kept(fleet) != len(fleet) {
			t.Fatalf("the fleet of a saved plan was collected after %d more plans", plan)
		}
		f.newRun()
		later = append(later, build(fmt.Sprint("plan ", plan)))
	}
	if old, recent := kept(fleet), kept(later); old != 0 || recent != keptRuns {
		t.Errorf("%d systems of the oldest plan and %d of the %d later ones remain", old, recent, keptRuns)
	}
}

func TestARootThatCannotBeMadeIsAWarning(t *testing.T) {
	f := newFixture(t, testhost.Nix{}, "infra")
	t.Setenv("XDG_STATE_HOME", filepath.Join(f.dir, "flake.nix"))
	system := f.system(f.dir+"#web", Request{Build: true})
	if !f.has(system.Path) || len(system.Warnings) != 1 || !strings.Contains(system.Warnings[0], "XDG_STATE_HOME") {
		t.Errorf("got %+v", system)
	}
}
