//go:build linux

package systemd

import (
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// slowCopy is a derivation that notes its start, and copies a system once /var/log/open exists.
const slowCopy = `{ busybox, source }: derivation {
  name = "nixos-system-built";
  system = builtins.currentSystem;
  builder = "${builtins.path { path = busybox; }}/busybox";
  args = [ "sh" "-ec" ''
    echo ran >>/var/log/builds
    until [ -e /var/log/open ]; do $builder sleep 0.1; done
    $builder cp -a ${builtins.storePath source} $out
  '' ];
}`

func TestABuildOutlivesSshdAndItsSessionsButNotSystemctlStop(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	h.run("echo 'sandbox = false' >>/etc/nix/nix.conf")
	derivation, output := h.store.Instantiate("--expr", slowCopy,
		"--argstr", "busybox", h.store.Busybox, "--argstr", "source", h.build(system{name: "new"}))
	request := h.request(output)
	request.BuildOnTarget = true
	request.Derivation = nixstore.Path(derivation)
	ended := make(chan error, 1)
	attempt := func() {
		_, err := h.attempt(request)
		ended <- err
	}

	go attempt()
	h.await("[ -e /var/log/builds ]")
	h.run("systemctl stop 'cloudless-build-*'")
	if err := <-ended; err == nil {
		t.Fatal("a build that was stopped succeeded")
	} else if summary, detail := deploy.Explain(err); !strings.Contains(summary, "was stopped") {
		t.Errorf("%s\n%s", summary, detail)
	}

	go attempt()
	h.await(`[ "$(wc -l </var/log/builds)" = 2 ]`)
	h.run("systemctl restart sshd; touch /var/log/open")
	testenv.Must(t, <-ended)
	h.expectSystem(output)
	h.expectLog("builds", "ran ran")
	h.await(`test -z "$(systemctl list-units --all --no-legend 'cloudless*')"`)
}
