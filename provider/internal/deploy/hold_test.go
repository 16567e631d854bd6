package deploy

import (
	"errors"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestAHoldKeepsOutOnlyTheSystemThatWasLeft(t *testing.T) {
	f := newFixture(t, system{})
	left := f.build(system{Version: "left"})
	left.ObeyHold = true
	host, err := left.open(t.Context())
	testenv.Must(t, err)
	defer host.Close()
	inspect := func() *Status {
		status, err := host.Inspect(t.Context(), Query{})
		testenv.Must(t, err)
		return status
	}

	if host.Hold(t.Context(), "./result") == nil {
		t.Error("a hold may name what is no store path")
	}
	testenv.Must(t, host.Hold(t.Context(), string(left.System)))
	_, err = f.run(left)
	wantEqual(t, "system in the error", errorAs[*HeldError](t, err).System, string(left.System))

	moved := left
	moved.Request = left.StayingOn(left.System)
	if _, err := f.run(moved); !errors.Is(err, ErrSystemMoved) {
		t.Errorf("error = %v, want ErrSystemMoved", err)
	}
	staying := left
	staying.Request = left.StayingOn(nixstore.Path(f.old))
	f.deploy(staying)
	f.deploy(f.request(f.old))
	wantEqual(t, "actions", f.actions(), "")
	wantEqual(t, "hold", inspect().Held, string(left.System))

	other := f.build(system{Version: "other"})
	other.ObeyHold = true
	wantEqual(t, "hold in the outcome", f.deploy(other).Status.Held, "")
	wantEqual(t, "hold after another system", inspect().Held, "")
	testenv.Must(t, host.Release(t.Context()))

	f.host.Run("touch /run/units/b.service.failed /run/units/a.service.failed")
	wantEqual(t, "failed units", strings.Join(inspect().FailedUnits, " "), "a.service b.service")
}
