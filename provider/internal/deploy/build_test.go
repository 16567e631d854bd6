package deploy

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// onTarget returns a request for a system that only the host builds, as a user with sudo.
func (f *fixture) onTarget(spec system) deployCall {
	derivation, output := f.store.Derivation(spec)
	call := f.request(output)
	call.BuildOnTarget = true
	call.Derivation = nixstore.Path(derivation)
	call.SSH.Host = testhost.User + "@" + f.relay.Endpoint()
	return call
}

// hear makes a call report its progress, and returns a function that waits for the next line with a text.
func (f *fixture) hear(call *deployCall) (await func(text string)) {
	lines := make(chan string, 1000)
	call.Progress = func(line string) {
		f.Log(line)
		lines <- line
	}
	return func(text string) {
		f.Helper()
		testhost.Eventually(f, "the progress says "+text, func() bool {
			for len(lines) > 0 {
				if strings.Contains(<-lines, text) {
					return true
				}
			}
			return false
		})
	}
}

func (f *fixture) buildJobs() string {
	f.Helper()
	return f.host.Run(`ls /run/cloudless-build | grep -v '^lock$' || true`)
}

func TestABuildOnTheHostSurvivesFailureInterruptionALostLinkAndGarbageCollection(t *testing.T) {
	f := newFixture(t, system{})
	call := f.onTarget(system{
		Specialisations: map[string]system{"other": {}},
		OnBuild: `echo ran >>/var/log/builds
			[ -e /var/log/cured ] || { printf 'bad luck\033]0;title\007\n'; exit 3; }
			echo compiling; ` + gate + `; echo linking`,
	})

	_, err := f.run(call)
	failed := errorAs[*hostbuild.FailedError](t, err)
	summary, detail := Explain(err)
	wantEqual(t, "summary", summary, "The build failed on the host")
	wantText(t, detail, "luck")
	wantText(t, detail, "exit code 3")
	wantEqual(t, "the error has an escape", strings.ContainsAny(detail, "\x1b\a"), false)
	wantText(t, f.host.Read(failed.LogFile), "luck")

	// The failure is not replayed, and Ctrl-C leaves the new build running.
	f.host.Run("touch /var/log/cured")
	await := f.hear(&call)
	ctx, cancel := context.WithCancel(t.Context())
	wait := f.start(ctx, call)
	await("compiling")
	cancel()
	summary, _ = Explain(wait())
	wantEqual(t, "summary", summary, "The host is still building")

	// A run that joins needs no derivation. It stops where a rollout would wait for its place.
	call.Derivation = "/nix/store/00000000000000000000000000000000-absent.drv"
	call.Pause = true
	wait = f.start(t.Context(), call)
	await("following that build")
	f.relay.Cut()
	await("connecting again")
	f.host.Run("nix-store --gc")
	f.openGate()
	await("linking")
	wantError[*PausedError](t, wait())
	f.host.Run("nix-store --gc")
	f.wantOn(f.old)
	wantEqual(t, "actions before the deploy", f.actions(), "")

	call.Pause = false
	call.Specialisation = "absent"
	_, err = f.run(call)
	wantError[*SpecialisationError](t, err)
	call.Specialisation = ""
	f.deploy(call)
	f.wantOn(string(call.System))
	wantEqual(t, "runs of the builder", f.host.Read("/var/log/builds"), "ran\nran")
	wantEqual(t, "jobs left", f.buildJobs(), "")
	local, err := call.Store.Has(t.Context(), call.System)
	testenv.Must(t, err)
	wantEqual(t, "the deployer has the system", local, false)
}

func TestBuildsOnTheHostThatAreRefusedKilledOrAbandoned(t *testing.T) {
	f := newBareFixture(t)
	call := f.onTarget(system{OnBuild: `[ -e /var/log/roomy ] || kill -9 $$; echo $$ >/var/log/builder; ` + gate})

	foreign := f.onTarget(system{BuildPlatform: "aarch64-darwin"})
	_, err := f.run(foreign)
	wantError[*PlatformError](t, err)
	foreign.Derivation = call.Derivation
	_, err = f.run(foreign)
	wantError[*hostbuild.DerivationError](t, err)
	wantEqual(t, "derivations on the host", f.host.Run(`ls /nix/store | grep 'nixos-system.*\.drv' || true`), "")
	foreign.Derivation = ""
	wantEqual(t, "refused without a derivation", errors.Is(foreign.Validate(), ErrNoDerivation), true)

	// From here on the host builds through its daemon, as NixOS does.
	f.host.Run(`setsid nix-daemon </dev/null >/var/log/daemon 2>&1 &
		until [ -S /nix/var/nix/daemon-socket/socket ]; do kill -0 $!; sleep 0.05; done`)
	_, err = f.run(call)
	summary, _ := Explain(err)
	wantEqual(t, "summary", summary, "The host ran out of memory in the build")
	wantText(t, f.host.Read("/var/log/daemon"), "accepted connection")

	f.host.Run("touch /var/log/roomy")
	await := f.hear(&call)
	ctx, cancel := context.WithCancel(t.Context())
	wait := f.start(ctx, call)
	await("on the host")
	f.awaitGate()
	cancel()
	wantError[*hostbuild.UnfinishedError](t, wait())
	testhost.Eventually(t, "a build that nobody has followed for a day is gone", func() bool {
		return f.host.Run(`touch -c -d '2 days ago' /run/cloudless-build/*/seen
			ls /run/cloudless-build
			if kill -0 "$(cat /var/log/builder)" 2>/dev/null; then echo builder; fi`) == "lock"
	})
}
