package faults_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const (
	createDisk  = "POST /v3/storages"
	createDraft = "POST /v3/vms"
	provision   = "POST /v3/vms/{vm_id}/provision"
)

var dataDisk = plugintest.InCluster("storage", "disk", `"volume_gb": 1`)

func notesOf(t *testing.T, driver *plugintest.Driver) []string {
	notes, err := filepath.Glob(filepath.Join(driver.DataDir(), "cloudless", "creates", "*"))
	testenv.Must(t, err)
	return notes
}

// killedAt applies a stack, and kills the run once the operation has taken effect.
func (a account) killedAt(operation string, stack ...plugintest.Resource) {
	a.t.Helper()
	ctx, cancel := context.WithCancel(a.t.Context())
	defer cancel()
	a.Inject(sandboxtest.Fault{Kind: sandboxtest.DropReply, Operation: operation, After: func() {
		a.Kill()
		cancel()
	}})
	if a.Apply(ctx, stack) == nil {
		a.t.Fatalf("the run was not killed at %s", operation)
	}
	a.Recover()
	a.Warnings()
}

func TestADeadDraftLetsGoOfWhatItHolds(t *testing.T) {
	underBothReadings(t, func(a account) {
		parts := plugintest.Stack{dataDisk, plugintest.InCluster("security_group", "group")}
		vm := plugintest.VM("web", plugintest.InlineBoot, `"data_disk_ids": ["${disk.id}"]`,
			`"network_interface": [{"type": "private", "security_group_id": "${group.id}"}]`)
		stack := plugintest.Stack{parts[0], parts[1], vm}

		// The VM is then another one, so the draft cannot be taken over.
		a.killedAt(createDraft, stack...)
		a.apply(stack.With(": 25", ": 30")...)
		a.holds("disk", "group", "web", "web-boot")

		a.apply(parts...)
		a.killedAt(createDraft, stack...)
		a.apply()
		a.holds()
	})
}

func TestTheNoteOfAKilledRunHoldsNoUserDataAndIsNamedUntilItIsFinished(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := plugintest.Stack{web}.With(`"name"`, `"cloud_init": "SECRET", "name"`)
		a.killedAt(provision, stack...)
		notes := notesOf(a.t, a.Driver)
		note, err := os.ReadFile(notes[0])
		hasSecret := strings.Contains(string(note), "SECRET") || strings.Contains(string(note), sandboxtest.APIKey)
		if err != nil || hasSecret {
			a.t.Errorf("the note is %s, with the error %v", note, err)
		}
		// A crash may cut the last line short.
		testenv.Must(a.t, os.WriteFile(notes[0], append(note, "\n{\"noun\": \"V"...), 0o644))

		a.apply()
		mentions(a.t, a.Warnings(), "did not finish creating the VM web", notes[0])
		a.apply(stack...)
		a.holds("web", "web-boot", "web-ip")
		mentions(a.t, a.Warnings(), "Took over the VM web")
		a.apply()
		if warnings := a.Warnings(); warnings != "" {
			a.t.Errorf("the warning stays: %s", warnings)
		}
		a.holds()
	})
}

func TestWhatALivingRunIsMakingIsNotTakenOver(t *testing.T) {
	underBothReadings(t, func(a account) {
		other := a.Beside()
		a.Inject(sandboxtest.Fault{Operation: createDisk, After: func() {
			testenv.Must(a.t, other.Apply(a.t.Context(), plugintest.Stack{dataDisk}))
		}})
		a.apply(dataDisk)
		a.holds("disk", "disk")
	})
}

func TestWhatSomeoneHasTakenIsNotTakenOver(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.killedAt(createDisk, dataDisk)
		importer := a.elsewhere()
		testenv.Must(a.t, importer.Import(a.t.Context(), dataDisk, a.Find(sandbox.KindStorage, "disk").ID))
		a.apply(dataDisk)
		a.holds("disk", "disk")
		a.apply()
		importer.apply()

		a.killedAt(createDisk, dataDisk)
		id := a.Find(sandbox.KindStorage, "disk").ID
		a.Await(id, "ready")
		a.Do("PATCH", "/v3/storages/"+id, `{"name": "mine"}`)
		a.apply(dataDisk)
		a.holds("disk", "mine")
	})
}

func TestWhatAKilledRunHadSavedIsNotTakenOver(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.killedAt(createDraft, dataDisk, web)
		a.Open(a.t.Context())
		mentions(a.t, a.Warnings(), "may not have saved what it created", "disk disk")

		testenv.Must(a.t, a.Beside().Apply(a.t.Context(), plugintest.Stack{dataDisk}))
		if made := a.Count(createDisk); made != 2 {
			a.t.Errorf("two states have %d disks", made)
		}
	})
}

func TestAnotherWorkspaceOrBackendTakesNothingOver(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.killedAt(createDisk, dataDisk)
		orphan := a.Find(sandbox.KindStorage, "disk").ID
		for name, content := range map[string]string{
			"environment": "staging", "terraform.tfstate": `{"backend": {"type": "s3", "config": {"key": "staging"}}}`,
		} {
			file := testenv.WriteFile(a.t, filepath.Join(a.DataDir(), name), content)
			a.apply(dataDisk)
			if a.Get("disk.id") == orphan {
				a.t.Errorf("with another %s, the disk was taken over", name)
			}
			a.apply()
			testenv.Must(a.t, os.Remove(file))
		}
		a.apply(dataDisk)
		a.holds("disk")
	})
}

func TestANoteOutlastsAWrongKeyAndServesARotatedOne(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.killedAt(createDisk, dataDisk)
		a.RefuseKey()
		a.fails(plugintest.Stack{dataDisk}, "401")
		a.Heal()

		a.UseAPIKey("another-accounts")
		a.Redirect(sandboxtest.New(a.t, sandboxtest.Options{}).Handler())
		a.apply(dataDisk)
		a.apply()

		a.UseAPIKey("rotated")
		a.reverts()
		a.apply(dataDisk)
		a.holds("disk")
	})
}

func TestWhatAKilledRunMadeAndSomeoneDeletedIsMadeAgain(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.killedAt(createDisk, dataDisk)
		a.SetStatus(a.Find(sandbox.KindStorage, "disk").ID, "removed")
		a.apply(dataDisk)
		a.holds("disk")
		a.apply()

		a.killedAt(provision, web)
		disk := a.Find(sandbox.KindStorage, "web-boot")
		a.SetStatus(a.Find(sandbox.KindVM, "web").ID, "terminated")
		a.apply(web)
		mentions(a.t, a.Warnings(), "still billed: "+disk.ID)
	})
}

func TestACreateThatAnOutageHidIsFinishedByTheNextApply(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.Inject(sandboxtest.Fault{Kind: sandboxtest.DropReply, Operation: createDisk, Times: 1000})
		a.fails(plugintest.Stack{dataDisk}, "Apply again from this folder")
		a.Heal()
		a.apply(dataDisk)
		a.holds("disk")
	})
}

func TestAKilledProbeOfTheDefaultSubnetIsCleanedUp(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.hidesSubnetsUntilADraft()
		group := plugintest.InCluster("security_group", "group")
		a.killedAt(createDraft, group)
		a.apply(group)
		a.holds("group")
	})
}

func TestAFolderThatTakesNoNotesIsAWarning(t *testing.T) {
	underBothReadings(t, func(a account) {
		testenv.WriteFile(a.t, filepath.Join(a.DataDir(), "cloudless"), "a file where the folder should be")
		a.apply(dataDisk)
		mentions(a.t, a.Warnings(), "its note cannot be saved")
	})
}

func TestEveryBilledKindWarnsOfANamesakeThatIsNotInState(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := plugintest.Stack{dataDisk, plugintest.InCluster("public_ip", "ip"), web}
		a.apply(stack...)
		for _, resource := range stack {
			fresh := a.elsewhere()
			fresh.plans("create "+resource.Name, resource)
			mentions(a.t, fresh.Warnings(), "named "+resource.Name+" already exists", a.Get(resource.Name+".id"))

			second := resource
			second.Name = "second"
			a.Warnings()
			a.plans("create second", resource, second)
			if warnings := a.Warnings(); warnings != "" {
				a.t.Errorf("a namesake in the same state gave the warning %s", warnings)
			}
		}
	})
}

func TestAKilledUpdateReleasesItsAddressAndAMissingRestartIsAWarning(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(plugintest.Stack{web}.With(`{"type": "public"}`, `{"type": "private"}, {"type": "public"}`)...)
		a.killedAt("DELETE /v3/vms/{vm_id}/interfaces/{interface_id}", privateWeb)
		a.apply(privateWeb)
		a.holds("web", "web-boot")
		if vm := a.Do(http.MethodGet, a.Expand("/v3/vms/${web.id}"), ""); vm["restartRequired"] == true {
			a.t.Error("the address is released, but the restart is missing")
		}

		a.rewrites("GET /v3/vms", `"restartRequired":false`, `"restartRequired":true`)
		a.plans("", privateWeb)
		mentions(a.t, a.Warnings(), "waits for a restart")
	})
}
