package deployment_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestUpdateOfADistantHostUsesTheLoginOfItsRefresh(t *testing.T) {
	f := newFixture(t)
	f.relay.SetRoundTrip(25 * time.Millisecond)
	temporary := testhost.TempDir(t)
	f.Env = append(f.Env, "TMPDIR="+temporary)
	edited := func(text string) string { return f.store.System(system{Files: map[string]string{"etc/motd": text}}) }
	f.set(edited("first"))
	f.apply()

	// The other login is the new one, without which no change is confirmed.
	second := edited("second")
	f.set(second)
	before := f.relay.Connections()
	f.apply()
	wantEqual(t, "logins of an update", f.relay.Connections()-before, 2)
	f.wantOn(second, second)
	testhost.Eventually(t, "the keeper has ended with the CLI", func() bool {
		left, _ := filepath.Glob(filepath.Join(temporary, "cloudless-keeper-*"))
		return len(left) == 0
	})

	f.Env = append(f.Env, "CLOUDLESS_NO_KEPT_LOGINS=1")
	f.set(edited("third"))
	before = f.relay.Connections()
	f.apply()
	wantEqual(t, "logins of an update that may keep none", f.relay.Connections()-before, 3)
}
