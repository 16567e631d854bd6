package deploy

import (
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// provider/test/command has interventions as an operator meets them.

func TestThePreviousGenerationIsNeverOneThatWasLeft(t *testing.T) {
	for _, c := range []struct {
		what string
		// generations has a letter for the system of each, from number 1 on, or - for one that was deleted.
		// A capital is a generation that a rollback has left.
		generations string
		current     int
		left, held  nixstore.Path
		want        int
	}{
		{"the one before", "abc", 3, "c", "", 2},
		{"past a gap, and past the same system", "a-cc", 4, "c", "", 1},
		{"none", "aa", 2, "a", "", 0},
		{"from a system that is not in the profile", "ab", 2, "t", "", 2},
		{"not forward after nixos-rebuild --rollback", "abc", 2, "b", "", 1},
		{"further after a rollback", "abcb", 4, "b", "c", 1},
		{"none after two rollbacks", "abcba", 5, "a", "c", 0},
		{"not to the held system once the origin is deleted", "--cb", 4, "b", "c", 0},
		{"to what ran before, once the hold has ended", "abcbd", 5, "d", "", 4},
		{"not to a rejected system, once the hold has ended", "abCb", 4, "b", "", 1},
		{"to a rejected system that was deployed again", "aBabc", 5, "c", "", 4},
	} {
		generations := map[int]hostjob.GenerationSystem{}
		for i, letter := range c.generations {
			if letter != '-' {
				system := nixstore.Path(unicode.ToLower(letter))
				generations[i+1] = hostjob.GenerationSystem{System: system, Left: unicode.IsUpper(letter)}
			}
		}
		wantEqual(t, c.what, previousGeneration(generations, c.current, c.left, c.held), c.want)
	}
}

func TestInterventionsKeepASpecialisationAndRefuseAHostThatHasMoved(t *testing.T) {
	f := newFixture(t, system{})
	deployed := f.build(system{Version: "2", Specialisations: map[string]system{"spare": {Version: "2-spare"}}})
	deployed.Specialisation = "spare"
	spare := f.deploy(deployed).Status.Running
	settings := Settings{Request: deployed.Request}
	// The deployer's store must not be asked.
	settings.Request.Store = nixstore.Store{Program: "false"}
	host, err := deployed.open(t.Context())
	testenv.Must(t, err)
	defer host.Close()

	reboot, err := host.PlanReboot(t.Context(), settings)
	testenv.Must(t, err)
	booted := f.bootID()
	_, err = host.Deploy(t.Context(), reboot.Request)
	testenv.Must(t, err)
	wantEqual(t, "rebooted", f.bootID() != booted, true)
	wantEqual(t, "system after the reboot", f.host.Running(), spare)

	rollback, err := host.PlanRollback(t.Context(), settings, 0)
	testenv.Must(t, err)
	outcome, err := host.Deploy(t.Context(), rollback.Request)
	testenv.Must(t, err)
	f.wantOn(f.old)
	wantEqual(t, "hold", outcome.Status.Held, string(deployed.System))

	if _, err := host.Deploy(t.Context(), reboot.Request); !errors.Is(err, ErrSystemMoved) {
		t.Errorf("an outdated reboot gives %v, want ErrSystemMoved", err)
	}

	testenv.Must(t, host.Release(t.Context()))
	if _, err := host.PlanRollback(t.Context(), settings, 0); !errors.Is(err, ErrNoEarlierGeneration) {
		t.Errorf("after the hold has ended a further rollback gives %v, want ErrNoEarlierGeneration", err)
	}
	testenv.Must(t, host.Hold(t.Context(), string(deployed.System)))

	forward, err := host.PlanRollback(t.Context(), settings, 2)
	testenv.Must(t, err)
	outcome, err = host.Deploy(t.Context(), forward.Request)
	testenv.Must(t, err)
	wantEqual(t, "system after going forward", f.host.Running(), spare)
	wantEqual(t, "hold after going to the held system", outcome.Status.Held, "")
}

func TestARebootIntoANewKernelIsATrialBoot(t *testing.T) {
	// A guest has no boot loader, so arming the trial fails. provider/test/vm boots on trial.
	f := newBootedFixture(t, withSystemd("257", system{}))
	f.giveGrub("save_env next_entry", "ext4 254:1")
	deployed := f.build(withSystemd("257", system{Kernel: "7.0"}))
	f.deploy(deployed)
	host, err := deployed.open(t.Context())
	testenv.Must(t, err)
	defer host.Close()

	reboot, err := host.PlanReboot(t.Context(), Settings{Request: deployed.Request})
	testenv.Must(t, err)
	var events []string
	deployed.Request = reboot.Request
	deployed.Progress = func(line string) { events = append(events, line) }
	_, err = f.run(deployed)
	wantEqual(t, "cause", errorAs[*Failure](t, err).Cause, hostjob.CauseTrialEntry)
	wantText(t, strings.Join(events, "\n"), "preparing a trial boot; the default is "+f.old)
	f.wantOn(string(deployed.System))
}

func TestAHoldOnTheDeployedSystemOutlastsAFurtherRollback(t *testing.T) {
	wantEqual(t, "a second rollback", holdAfterRollback("c", "b", "a", "c"), "c")
	wantEqual(t, "a hold that the state has moved on from", holdAfterRollback("c", "d", "b", "d"), "d")
	wantEqual(t, "leaving the deployed system for the held one", holdAfterRollback("a", "c", "a", "c"), "c")
}

func TestAHoldOnTheSystemThatTheHostKeptIsNotInForce(t *testing.T) {
	wantEqual(t, "after a rollback that was killed", HoldInForce(&Status{Held: "b", Running: "b", Boot: "b"}), "")
	wantEqual(t, "after one that awaits its reboot", HoldInForce(&Status{Held: "b", Running: "b", Boot: "a"}), "b")
}
