package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

var (
	wantedSystem = "/nix/store/" + strings.Repeat("a", 32) + "-wanted"
	otherSystem  = "/nix/store/" + strings.Repeat("b", 32) + "-other"
)

// summarise words changes as the table below does.
func summarise(changes Changes) string {
	var words []string
	for _, flag := range []struct {
		word string
		set  bool
	}{
		{"activate", changes.Activate},
		{"same", changes.SameSystem},
		{"install", changes.Install},
		{"trial-boot", changes.TrialBoot},
		{"dormant", changes.Dormant},
	} {
		if flag.set {
			words = append(words, flag.word)
		}
	}
	for _, file := range changes.Files {
		if file.Change != hostjob.Keep {
			words = append(words, fmt.Sprintf("%s:%s", file.Change, strings.TrimPrefix(file.Path, SecretsDir+"/")))
		}
	}
	words = append(words, changes.RestartUnits...)
	switch {
	case changes.Empty():
		words = append(words, "empty")
	case !changes.NeedsJob():
		words = append(words, "no-job")
	case len(words) == 0:
		words = append(words, "job")
	}
	return strings.Join(words, " ")
}

func TestPlan(t *testing.T) {
	const db = SecretsDir + "/db"
	onHost := func(content string) hostjob.FileStatus {
		return hostjob.FileStatus{Digest: text(content).Digest(), Mode: 0o400}
	}
	awaitOwner := func(s *Status) {
		file := s.Files[db]
		file.OwnerPending = true
		s.Files[db] = file
	}
	newSystem := func(s *Status) { s.Running, s.Boot, s.Target = otherSystem, otherSystem, "" }
	// newKernel is a host that holds the system, and could boot it on trial.
	newKernel := func(r *Request, s *Status) {
		r.Reboot = RebootIfNeeded
		s.Running, s.Boot, s.Fallback, s.TargetNeedsReboot = otherSystem, otherSystem, otherSystem, true
	}

	// Each case starts from a host that matches its request.
	for name, test := range map[string]struct {
		change func(*Request, *Status)
		want   string
	}{
		"nothing differs": {func(*Request, *Status) {}, "empty"},
		"a new system":    {func(_ *Request, s *Status) { newSystem(s) }, "activate install"},
		"a host without one": {
			func(_ *Request, s *Status) { s.Running, s.Boot, s.Target = "", "", "" }, "activate install",
		},
		"test": {func(r *Request, s *Status) { newSystem(s); r.Action = Test }, "activate"},
		"boot": {func(r *Request, s *Status) { newSystem(s); r.Action = Boot }, "install dormant"},

		"a new kernel": {newKernel, "install trial-boot dormant"},
		"a new kernel and secret": {
			func(r *Request, s *Status) { newKernel(r, s); s.Files[db] = onHost("old") },
			"install trial-boot dormant write:db db.service",
		},
		"a new kernel that only waits for its reboot": {
			func(r *Request, s *Status) { newKernel(r, s); s.Running, s.Boot = wantedSystem, wantedSystem },
			"install trial-boot",
		},
		"a new kernel and no reboot": {
			func(r *Request, s *Status) { newKernel(r, s); r.Reboot = RebootNever }, "activate install",
		},
		"a new kernel and no rollback": {
			func(r *Request, s *Status) { newKernel(r, s); r.NoRollback = true }, "activate install",
		},
		"a new kernel and no fallback": {
			func(r *Request, s *Status) { newKernel(r, s); s.Fallback = "" }, "activate install",
		},
		"the same kernel": {
			func(r *Request, s *Status) { newKernel(r, s); s.TargetNeedsReboot = false }, "activate install",
		},
		"the same kernel and always a reboot": {
			func(r *Request, s *Status) { newKernel(r, s); s.TargetNeedsReboot, r.Reboot = false, RebootAlways },
			"install trial-boot dormant",
		},
		"the same system and always a reboot": {
			func(r *Request, s *Status) { r.Reboot, s.Fallback = RebootAlways, otherSystem }, "empty",
		},

		"another runs":          {func(_ *Request, s *Status) { s.Running = otherSystem }, "activate install"},
		"another boots":         {func(_ *Request, s *Status) { s.Boot = otherSystem }, "activate install"},
		"test ignores the boot": {func(r *Request, s *Status) { r.Action, s.Boot = Test, otherSystem }, "empty"},
		"boot ignores what runs": {
			func(r *Request, s *Status) { r.Action, s.Running = Boot, otherSystem }, "dormant empty",
		},
		"a specialisation runs": {
			func(_ *Request, s *Status) { s.Running, s.Target = otherSystem, otherSystem }, "empty",
		},
		"only its base runs": {func(_ *Request, s *Status) { s.Target = otherSystem }, "activate install"},

		"it runs unconfirmed": {func(_ *Request, s *Status) { s.Unconfirmed = wantedSystem }, "activate install"},
		"nixos-rebuild never clears that mark": {
			func(r *Request, s *Status) { r.Rebuild, s.Unconfirmed = &Rebuild{}, wantedSystem }, "empty",
		},
		"repeat":                {func(r *Request, _ *Status) { r.Repeat = true }, "activate install"},
		"reinstall":             {func(r *Request, _ *Status) { r.Reinstall = true }, "install"},
		"test never reinstalls": {func(r *Request, _ *Status) { r.Reinstall, r.Action = true, Test }, "empty"},
		"too many generations":  {func(r *Request, _ *Status) { r.KeepGenerations = 2 }, "install"},
		"enough generations":    {func(r *Request, _ *Status) { r.KeepGenerations = 3 }, "empty"},

		"a reboot is forbidden": {func(_ *Request, s *Status) { s.RunningNeedsReboot = true }, "empty"},
		"a reboot is due": {
			func(r *Request, s *Status) { r.Reboot, s.RunningNeedsReboot = RebootIfNeeded, true }, "no-job",
		},
		"always needs a change": {func(r *Request, _ *Status) { r.Reboot = RebootAlways }, "empty"},
		"a job is under way":    {func(_ *Request, s *Status) { s.Busy = true }, "no-job"},
		"a job has died":        {func(_ *Request, s *Status) { s.Interrupted = true }, "job"},

		"a file is missing": {func(_ *Request, s *Status) { delete(s.Files, db) }, "write:db db.service"},
		"a file differs":    {func(_ *Request, s *Status) { s.Files[db] = onHost("old") }, "write:db db.service"},
		"other content is accepted": {func(r *Request, s *Status) {
			s.Files[db] = onHost("old")
			r.Files[0].Accept = func(found Digest) bool { return found == text("old").Digest() }
		}, "empty"},
		"the mode differs": {func(r *Request, _ *Status) { r.Files[0].Mode = 0o440 }, "adjust:db db.service"},
		"a unit restarts once": {func(r *Request, _ *Status) {
			r.Files = []File{secret("a", "", "db.service"), secret("b", "", "db.service")}
		}, "write:a write:b db.service"},
		"a key is unchanged": {func(r *Request, _ *Status) { r.Files[0].Reactivate = true }, "empty"},
		"a key changes": {func(r *Request, s *Status) {
			r.Files[0].Reactivate = true
			s.Files[db] = onHost("old")
		}, "activate same write:db db.service"},
		"a key was never read": {func(r *Request, _ *Status) { r.ReactivateForFiles = true }, "activate same"},
		"boot activates for no key": {
			func(r *Request, _ *Status) { r.ReactivateForFiles, r.Action = true, Boot }, "empty",
		},
		"an owner is awaited": {func(_ *Request, s *Status) { awaitOwner(s) }, "empty"},
		"activation may make it": {
			func(_ *Request, s *Status) { awaitOwner(s); newSystem(s) }, "activate install adjust:db db.service",
		},
		"a file is dropped": {
			func(r *Request, _ *Status) { r.Files, r.Remove = nil, []string{db} }, "remove:db",
		},
		"a host key stays": {func(r *Request, s *Status) {
			r.Remove = []string{"/etc/ssh/ssh_host_ed25519_key"}
			s.Files[r.Remove[0]] = onHost("key")
		}, "empty"},
		"it is still wanted":       {func(r *Request, _ *Status) { r.Remove = []string{db} }, "empty"},
		"it is gone from the host": {func(r *Request, _ *Status) { r.Remove = []string{"/gone"} }, "empty"},
	} {
		request := Request{System: nixstore.Path(wantedSystem), Files: []File{secret("db", "one", "db.service")}}
		status := &Status{
			Running: wantedSystem, Boot: wantedSystem, Target: wantedSystem, Generations: 3,
			Files: map[string]hostjob.FileStatus{db: onHost("one")},
		}
		test.change(&request, status)
		before := fmt.Sprint(request, *status)
		wantEqual(t, name, summarise(Plan(request, status)), test.want)
		wantEqual(t, name+": the arguments afterwards", fmt.Sprint(request, *status), before)
	}
}

func TestValidateNamesWhatNoHostCouldCarryOut(t *testing.T) {
	for want, spoil := range map[string]func(*Request){
		"result":                    func(r *Request) { r.System = "result" },
		"is not an action":          func(r *Request) { r.Action = "dry-activate" },
		"is not a reboot policy":    func(r *Request) { r.Reboot = "maybe" },
		"only until the next boot":  func(r *Request) { r.Action, r.Reboot = Test, RebootAlways },
		"nothing is activated":      func(r *Request) { r.Action, r.Specialisation = Boot, "debug" },
		"holds no /":                func(r *Request) { r.Specialisation = "../x" },
		"negative":                  func(r *Request) { r.KeepGenerations = -1 },
		"either a command or a URL": func(r *Request) { r.HealthChecks = []HealthCheck{{}} },
		"name of a systemd unit":    func(r *Request) { r.IgnoreFailedUnits = []string{"a b"} },
		"is a pattern":              func(r *Request) { r.Files[0].RestartUnits = []string{"*"} },
		"control character":         func(r *Request) { r.Files[0].Path = "/a\nb" },
		"user or group":             func(r *Request) { r.Files[0].Owner = "a b" },
		"no content":                func(r *Request) { r.Files[0].Content = Content{} },
		"starts with /":             func(r *Request) { r.Remove = []string{"relative"} },
		"db cannot both be files":   func(r *Request) { r.Files = append(r.Files, secret("db", "")) },
		"db/a cannot both be files": func(r *Request) { r.Files = []File{secret("db/a", ""), r.Files[0]} },
	} {
		request := Request{System: nixstore.Path(wantedSystem), Files: []File{secret("db", "")}}
		wantEqual(t, "the error of a sound request", request.Validate(), nil)
		spoil(&request)
		wantText(t, errorAs[*RequestError](t, request.Validate()).Error(), want)
	}
}
