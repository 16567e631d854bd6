package operator

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// exampleFleet has no pinned keys, so that no test can connect to its hosts.
func exampleFleet() []byte {
	at := func(address, group string) map[string]any {
		return map[string]any{"host": address, "rollout": map[string]any{"group": group}}
	}
	return stateWithHosts(
		stateHost{`module.app["a"].module.os`, "this", nil, at("a.invalid", "app")},
		stateHost{`module.app["b"].module.os`, "this", nil, at("b.invalid", "app")},
		stateHost{"module.db", "this", nil, at("admin@DB.invalid:2222", "")},
		stateHost{"", "worker", 0, at("w0.invalid", "batch")},
		stateHost{"", "worker", 1, at("w1.invalid", "edge")},
		stateHost{"", "edge", nil, at("edge.invalid", "edge")},
	)
}

func hostsInState(t rapid.TB, state []byte) []*host {
	t.Helper()
	resources, err := parseState(state)
	if err != nil {
		t.Fatal(err)
	}
	hosts, err := hostsOf(resources, access{})
	if err != nil {
		t.Fatal(err)
	}
	return hosts
}

func labelsOf(hosts []*host) string {
	var labels []string
	for _, h := range hosts {
		labels = append(labels, h.Label)
	}
	return strings.Join(labels, " ")
}

func TestNamesSelectHosts(t *testing.T) {
	hosts := hostsInState(t, exampleFleet())
	if got, want := labelsOf(hosts), "a b db worker.0 worker.1 edge.invalid"; got != want {
		t.Errorf("the labels are %s, want %s", got, want)
	}
	for typed, want := range map[string]string{
		`a`:               "a",
		`db, A`:           "db a",
		`app.b`:           "b",
		`app-b`:           "b",
		`app["b"]`:        "b",
		`module.app["b"]`: "b",
		`module.app[b]`:   "b",
		`module.app["b"].module.os.cloudless_nixos_deployment.this`: "b",
		`db`:                                   "db",
		`module.db`:                            "db",
		`db.invalid`:                           "db",
		`admin@DB.invalid:2222`:                "db",
		`worker[1]`:                            "worker.1",
		`cloudless_nixos_deployment.worker[0]`: "worker.0",
		`app`:                                  "a b",
		`batch`:                                "worker.0",
		`db,app,a`:                             "db a b",
	} {
		found, err := findHosts(hosts, strings.Split(typed, ","), nil)
		if err != nil || labelsOf(found) != want {
			t.Errorf("%s selects %q, want %q: %v", typed, labelsOf(found), want, err)
		}
	}
	if found, err := findHosts(hosts, nil, []string{"edge"}); labelsOf(found) != "worker.1 edge.invalid" {
		t.Errorf("--group edge selects %q: %v", labelsOf(found), err)
	}
}

func TestAHostsOwnNameWinsOverAnothersDashedName(t *testing.T) {
	hosts := hostsInState(t, stateWithHosts(
		stateHost{"", "app", "a", map[string]any{"host": "keyed.invalid"}},
		stateHost{"", "app-a", nil, map[string]any{"host": "plain.invalid"}},
	))
	if found, err := findHost(hosts, "app-a"); err != nil || found.Host != "plain.invalid" {
		t.Errorf("app-a selects %+v: %v", found, err)
	}
}

func TestANameThatFitsSeveralOrNoneListsTheCandidates(t *testing.T) {
	hosts := hostsInState(t, exampleFleet())
	for typed, want := range map[string]string{
		"worker": "worker.0 worker.1",
		"os":     "a b",
		"edge":   "edge.invalid worker.1",
		"":       labelsOf(hosts),
		"web":    labelsOf(hosts),
	} {
		_, err := findHosts(hosts, []string{typed}, nil)
		exit, _ := errors.AsType[exitError](err)
		var listed []string
		for _, row := range strings.Split(exit.Error(), "\n")[1:] {
			listed = append(listed, strings.Fields(row)[0])
		}
		if exit.code != exitUsage || strings.Join(listed, " ") != want {
			t.Errorf("%q should list %s: %v", typed, want, err)
		}
	}
}

func TestEachLabelSelectsItsHostAloneAndEachAliasDiffers(t *testing.T) {
	word := rapid.SampledFrom([]string{"a", "A", "b", "a.b", "a b", "a-b", "this", "0", "*", "-x", `"`, ""})
	rapid.Check(t, func(r *rapid.T) {
		var written []stateHost
		for _, key := range rapid.SliceOfNDistinct(word, 1, 6, rapid.ID).Draw(r, "keys") {
			h := stateHost{name: "a", key: key, attributes: map[string]any{
				"host":    word.Draw(r, "host"),
				"rollout": map[string]any{"group": word.Draw(r, "group")},
			}}
			if rapid.Bool().Draw(r, "in a module") {
				h = stateHost{module: fmt.Sprintf("module.a[%q]", key), name: "this", attributes: h.attributes}
			}
			written = append(written, h)
		}
		hosts := hostsInState(r, stateWithHosts(written...))
		for _, h := range hosts {
			if found, err := findHosts(hosts, []string{h.Label}, nil); !slices.Equal(found, []*host{h}) {
				r.Fatalf("%s selects %s: %v", h.Label, labelsOf(found), err)
			}
		}
		aliases := sshAliases(hosts, "")
		if len(distinct(aliases)) != len(hosts) || slices.ContainsFunc(aliases, notInAlias.MatchString) {
			r.Fatalf("the aliases are %q", aliases)
		}
	})
}

func TestTheShellCompletesHostsAndGroups(t *testing.T) {
	for line, want := range map[string]string{
		"ssh w":          "worker.0\tw0.invalid\nworker.1\tw1.invalid\n",
		"ssh db w":       "",
		"exec db a":      "a\ta.invalid\napp\trollout group\n",
		"exec --group b": "batch\trollout group\n",
	} {
		stdout, _, _ := runOnState(t, exampleFleet(), append([]string{"__complete"}, strings.Fields(line)...)...)
		if offers, _, _ := strings.Cut(stdout, ":"); offers != want {
			t.Errorf("%s offers %q, want %q", line, offers, want)
		}
	}
}

func TestFlagsStandInForTheProviderBlock(t *testing.T) {
	h := &host{
		deployment: deployment{Host: "web:2222", HostKey: "pinned", SSH: sshArgument{User: " ops "}},
		access:     access{defaults: sshArgument{User: "admin", Port: 22, JumpHost: "bastion"}},
	}
	routes, err := h.routes()
	testenv.Must(t, err)
	if got := routes.Main; got.User != "ops" || got.Port != 0 || got.JumpHost != "bastion" || got.HostKey != "pinned" {
		t.Errorf("got user %q, port %d, jump host %q and key %q", got.User, got.Port, got.JumpHost, got.HostKey)
	}

	for _, c := range []struct{ inState, identity, want, wantSpare string }{
		{os.DevNull, "", os.DevNull, ""},
		{os.DevNull, "/mine", "/mine", os.DevNull},
		{"/only/on/another/machine", "", "", ""},
	} {
		h.SSH.PrivateKeyFile = c.inState
		h.access.defaults.PrivateKeyFile = c.identity
		if routes, _ := h.routes(); routes.Main.PrivateKeyFile != c.want || routes.Main.SpareKeyFile != c.wantSpare {
			t.Errorf("%+v: got the keys %q and %q", c, routes.Main.PrivateKeyFile, routes.Main.SpareKeyFile)
		}
	}

	h.HostKey = ""
	if _, err := h.routes(); !errors.Is(err, errNoPinnedKey) {
		t.Errorf("a host without a pinned key gives %v", err)
	}
}
