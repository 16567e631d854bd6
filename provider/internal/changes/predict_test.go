package changes

import (
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// files has the texts of a system by name. A name without a folder, or with a folder of drop-ins or links, lies in
// UnitFolder. The text "-> NAME" makes a link, and gone takes the file out of another set.
type files map[string]string

const (
	gone   = "\x00"
	masked = "-> /dev/null"
	daemon = "[Unit]\nDescription=A\n[Service]\nExecStart=/one\nExecReload=/reload\n"
)

func (f files) with(changed files) files {
	all := maps.Clone(f)
	maps.Copy(all, changed)
	maps.DeleteFunc(all, func(_, text string) bool { return text == gone })
	return all
}

func (f files) describe() *System {
	listing := Listing{Files: map[string]File{}}
	for name, text := range f {
		if !slices.Contains(TextPatterns(), name) {
			name = UnitFolder + "/" + name
		}
		fits := func(pattern string) bool {
			matches, _ := path.Match(pattern, name)
			return matches
		}
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			listing.Files[name] = File{Path: target, Text: f[target]}
		} else if slices.ContainsFunc(NamePatterns(), fits) {
			listing.Names = append(listing.Names, name)
		} else {
			listing.Files[name] = File{Path: name, Text: text}
		}
	}
	return Describe(listing)
}

func (u Units) String() string {
	var parts []string
	for i, names := range [][]string{u.Start, u.Stop, u.Restart, u.Reload, u.KeepRunning} {
		if len(names) > 0 {
			verb := []string{"start", "stop", "restart", "reload", "keep"}[i]
			parts = append(parts, verb+" "+strings.Join(names, " "))
		}
	}
	return strings.Join(parts, "; ")
}

func TestPredictFollowsTheRulesOfASwitch(t *testing.T) {
	const (
		dropIn   = "a.service.d/overrides.conf"
		wantsB   = "multi-user.target.wants/b.service"
		template = "[Service]\nExecStart=/worker %i\n"
		fstab    = "/dev/a / ext4 rw\n/dev/b /srv/a-b ext4 rw\n/dev/c none swap defaults\n"
	)
	base := files{"multi-user.target": "[Unit]\n", "multi-user.target.wants/a.service": "", "a.service": daemon}
	changed := daemon + "Environment=V=2\n"
	longPath := "[Service]\nEnvironment=PATH=" + strings.Repeat("/nix/store/x/bin:", 2000) + "\n"
	mount := func(rest string) string { return "[Mount]\nWhat=/dev/a\n" + rest }
	inFstab := func(old, replacement string) files {
		return files{fstabFile: strings.Replace(fstab, old, replacement, 1)}
	}

	for name, c := range map[string]struct {
		// before is added to base, and after to that. active is added to base's units.
		before, after files
		active, want  string
	}{
		"nothing":      {},
		"a setting":    {after: files{"a.service": changed}, want: "restart a.service"},
		"a drop-in":    {after: files{dropIn: "[Service]\nNice=1\n"}, want: "restart a.service"},
		"not active":   {before: files{"b.service": daemon}, after: files{"b.service": changed}},
		"generated":    {active: "b.service", after: files{"b.service": daemon}},
		"removed":      {after: files{"a.service": gone}, want: "stop a.service"},
		"masked":       {after: files{"a.service": masked}, want: "stop a.service"},
		"still masked": {before: files{"a.service": masked}, want: "stop a.service"},
		"unmasked": {
			before: files{"a.service": masked}, after: files{"a.service": daemon}, want: "restart a.service",
		},
		"layout":       {after: files{"a.service": "# note\r\n" + strings.ReplaceAll(daemon, "\n", " \r\n\r\n")}},
		"install":      {after: files{dropIn: "[Install]\nWantedBy=b.target\n"}},
		"inert":        {after: files{dropIn: "[Unit]\nDescription=B\nOnFailure=b.service\n"}},
		"reset as was": {after: files{dropIn: "[Service]\nExecStart=\nExecStart=/one\n"}},
		"left behind":  {before: files{dropIn: "[Unit]\nX-StopOnRemoval=false\n"}, after: files{"a.service": gone}},

		"trigger":         {after: files{dropIn: "[Unit]\nX-Reload-Triggers=1\n"}, want: "reload a.service"},
		"trigger dropped": {before: files{dropIn: "[Unit]\nX-Reload-Triggers=1\n"}, after: files{dropIn: gone}},
		"reload command":  {after: files{dropIn: "[Service]\nExecReload=/more\n"}, want: "reload a.service"},
		"reloads":         {after: files{dropIn: "[Service]\nX-ReloadIfChanged=true\n"}, want: "reload a.service"},
		"stays":           {after: files{dropIn: "[Service]\nX-RestartIfChanged=false\n"}, want: "keep a.service"},
		"refuses": {
			after: files{"a.service": changed, dropIn: "[Unit]\nRefuseManualStop=yes\n"}, want: "keep a.service",
		},
		"after a long line": {
			after: files{"a.service": longPath + "X-ReloadIfChanged=true\n"}, want: "reload a.service",
		},
		"after a broken line": {
			before: files{dropIn: "[Service]\nbroken\nA=1\n"}, after: files{dropIn: "[Service]\nbroken\nA=2\n"},
			want: "restart a.service",
		},

		"new": {
			after: files{wantsB: "", "b.service": "[Unit]\nWants=c.service absent.service\n", "c.service": daemon},
			want:  "start b.service c.service",
		},
		"new and unwanted":   {after: files{"b.service": daemon}},
		"wanted but stopped": {before: files{wantsB: "", "b.service": daemon}, want: "start b.service"},
		"condition failed":   {before: files{wantsB: "", "b.service": "[Unit]\nConditionFirstBoot=yes\n"}},
		"condition is new": {
			after: files{wantsB: "", "b.service": "[Unit]\nConditionFirstBoot=yes\n"}, want: "start b.service",
		},
		"wanted by its alias": {before: files{wantsB: "", "b.service": "-> a.service"}},
		"wanted by an idle target": {
			after: files{"b.target": "[Unit]\n", "b.target.wants/b.service": "", "b.service": daemon},
		},

		"socket activated": {
			before: files{"b.service": daemon, "b.socket": "[Socket]\n"}, after: files{"b.service": changed},
			active: "b.service b.socket", want: "stop b.service; restart b.socket",
		},
		"socket activated and wanted": {
			before: files{"a.socket": "[Socket]\n"}, after: files{"a.service": changed},
			active: "a.socket", want: "restart a.service a.socket",
		},
		"socket, path and timer": {
			before: files{"b.socket": "[X]\nA=1", "b.path": "[X]\nA=1", "b.timer": "[X]\nA=1"},
			after:  files{"b.socket": "[X]\nA=2", "b.path": "[X]\nA=2", "b.timer": "[X]\nA=2"},
			active: "b.socket b.path b.timer", want: "restart b.timer; keep b.socket",
		},

		"template": {
			before: files{"w@.service": template, "w@1.service.d/a.conf": "[Service]\nNice=1\n"},
			after:  files{"w@.service": template + "User=w\n"},
			active: "w@1.service w@2.service", want: "restart w@1.service w@2.service",
		},
		"instance withdrawn": {
			before: files{"w@.service": template, "w@1.service.d/a.conf": "[Service]\nNice=1\n"},
			after:  files{"w@1.service.d/a.conf": masked},
			active: "w@1.service w@2.service", want: "stop w@1.service",
		},
		"instance wanted": {
			before: files{"w@.service": "[Unit]\nWants=log@%i.service\n", "log@.service": template},
			after:  files{"multi-user.target.wants/w@1.service": ""},
			want:   "start log@1.service w@1.service",
		},

		"dependants": {
			before: files{
				wantsB: "", "b.service": "[Unit]\nRequires=a.service\n", "c.service": "[Unit]\nPartOf=b.service",
			},
			after:  files{"a.service": changed},
			active: "b.service c.service", want: "stop c.service; restart a.service b.service",
		},
		"dependants of a restart in place": {
			before: files{"c.service": "[Unit]\nPartOf=a.service\n"},
			after:  files{dropIn: "[Service]\nX-StopIfChanged=false\n"},
			active: "c.service", want: "restart a.service c.service",
		},
		"part of a target that is cycled": {
			before: files{"b.target": "[Unit]\nX-StopOnReconfiguration=true\n", dropIn: "[Unit]\nPartOf=b.target\n"},
			active: "b.target", want: "restart a.service",
		},

		"mount units": {
			before: files{"b.mount": mount("Options=a"), "c.mount": mount(""), "nix.mount": mount("Type=a")},
			after:  files{"b.mount": mount("Options=b"), "c.mount": mount("Options=a"), "nix.mount": mount("Type=b")},
			active: "b.mount c.mount nix.mount", want: "restart c.mount; reload b.mount nix.mount",
		},
		"fstab options": {before: inFstab("", ""), after: inFstab("rw", "ro"), want: "reload -.mount"},
		"fstab root":    {before: inFstab("", ""), after: inFstab("/dev/a", "/dev/z"), want: "keep -.mount"},
		"fstab device": {
			before: inFstab("", ""), after: inFstab("/dev/b", "/dev/z"), want: `restart srv-a\x2db.mount`,
		},
		"fstab swap": {
			before: inFstab("", ""), after: inFstab("/dev/c", "/dev/z"), want: "start dev-z.swap; stop dev-c.swap",
		},
		"fstab on demand": {
			before: inFstab("", ""), after: inFstab("/srv/a-b ext4 rw", `/a\040b nfs noauto,x-systemd.automount`),
			want: `start a\x20b.automount; stop srv-a\x2db.mount`,
		},
		"systemd's settings": {after: files{managerFile: "[Manager]\nA=1\n"}, want: "restart systemd"},
	} {
		old := base.with(c.before)
		host := Host{System: old.describe(), Active: strings.Fields("multi-user.target a.service " + c.active)}
		if got := Predict(host, old.with(c.after).describe(), nil).String(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRestartsForFilesJoinThoseOfTheSwitch(t *testing.T) {
	old := files{
		"multi-user.target": "[Unit]\nWants=a.service b.service c.service\n",
		"a.service":         daemon,
		"b.service":         "[Unit]\nRequires=a.service\n",
		"c.service":         daemon,
	}
	reloads := daemon + "X-ReloadIfChanged=true\n"
	next := old.with(files{"a.service": reloads, "c.service": reloads}).describe()
	// This host has not said what is active.
	host := Host{System: old.describe()}
	restart := []string{"a.service"}
	for want, got := range map[string]Units{
		"restart a.service b.service":                   Predict(host, nil, restart),
		"restart a.service b.service; reload c.service": Predict(host, next, restart),
		"restart a.service b.service c.service":         Predict(host, next, restart).AfterReboot(),
	} {
		if got.String() != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyAnInhibitorOfBothSystemsInhibits(t *testing.T) {
	old := files{inhibitorsFile: `{"a\u001b": "1", "same": "1", "old": "1"}`, initInterfaceFile: "systemd 2"}
	next := files{inhibitorsFile: `{"a\u001b": "2\n", "same": "1", "new": "1"}`, initInterfaceFile: "systemd 3"}
	want := []string{`a\x1b: "1" -> "2\n"`, `init-interface-version: "systemd 2" -> "systemd 3"`}
	if got := Inhibitors(old.describe(), next.describe()); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// checkPrediction holds for any two systems: the answer is the same from what state keeps of them, and names each
// unit once.
func checkPrediction(t interface{ Fatalf(string, ...any) }, old, next files) {
	stored := func(f files) (system *System) {
		text, err := json.Marshal(f.describe())
		if err != nil || json.Unmarshal(text, &system) != nil {
			t.Fatalf("%s cannot be stored: %v", text, err)
		}
		return system
	}
	got := Predict(Host{System: old.describe()}, next.describe(), nil)
	if again := Predict(Host{System: stored(old)}, stored(next), nil); !reflect.DeepEqual(got, again) {
		t.Fatalf("got %q, and from the stored systems %q", got, again)
	}
	seen := set{}
	for _, name := range slices.Concat(got.Start, got.Stop, got.Restart, got.Reload, got.KeepRunning) {
		if seen[name] || !IsUnitName(name) {
			t.Fatalf("%q is no unit, or is twice in %q", name, got)
		}
		seen.add(name)
	}
	if found := Inhibitors(stored(old), old.describe()); len(found) > 0 {
		t.Fatalf("a system inhibits the switch to itself: %q", found)
	}
}

func TestAnyTwoSystemsGiveOneSoundAnswer(t *testing.T) {
	names := rapid.SampledFrom([]string{"a.service", "b.service", "a.socket", "w@.service", "w@1.service", "b.target"})
	keys := rapid.SampledFrom([]string{"Wants", "Requires", "PartOf", "Sockets", "X-Reload-Triggers", "A"})
	line := rapid.OneOf(
		rapid.SampledFrom([]string{"[Unit]", "[Service]", "X-StopIfChanged=0", "X-ReloadIfChanged=1", "a /b c d"}),
		rapid.Custom(func(r *rapid.T) string { return keys.Draw(r, "key") + "=" + names.Draw(r, "unit") }),
		rapid.String(),
	)
	text := rapid.Map(rapid.SliceOf(line), func(lines []string) string {
		return "[Unit]\n" + strings.Join(lines, "\n")
	})
	system := rapid.MapOf(rapid.OneOf(names, rapid.Just(fstabFile), rapid.Just("w@1.service.d/a.conf")), text)
	base := files{"multi-user.target": "[Unit]\nWants=a.service a.socket w@1.service b.target\n"}
	rapid.Check(t, func(r *rapid.T) {
		old := base.with(system.Draw(r, "old"))
		checkPrediction(r, old, old.with(system.Draw(r, "changed")))
	})
}

func FuzzDescribe(f *testing.F) {
	f.Add(daemon, "[Unit]\nWants=a@%i.service\\\n x\n", "/dev/a /b ext4 rw\n", `{"a":"1"}`)
	f.Fuzz(func(t *testing.T, before, after, fstab, inhibitors string) {
		old := files{
			"multi-user.target": "[Unit]\nWants=w@1.service\n",
			"w@.service":        before,
			inhibitorsFile:      inhibitors,
			initInterfaceFile:   inhibitors,
		}
		checkPrediction(t, old, old.with(files{"w@.service": after, fstabFile: fstab}))
	})
}
