package nixeval

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// scriptedNix stands in for releases of Nix that are not installed, and for slow evaluations.
func scriptedNix(t *testing.T, script string) {
	bin := t.TempDir()
	testenv.Must(t, os.Chmod(testenv.WriteFile(t, filepath.Join(bin, "nix"), "#!/bin/sh\n"+script), 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	// The script has no store, so nothing can be cached or rooted.
	t.Setenv(cacheVariable, "off")
	t.Setenv("XDG_STATE_HOME", os.DevNull)
}

func TestVersionIsReadFromEveryKindOfNix(t *testing.T) {
	for printed, wanted := range map[string]string{
		"nix (Nix) 2.8.0":                         "2.8.0",
		"nix (Nix) 2.4pre20210908_3c56f62":        "2.4.0",
		"nix (Nix) 2.31.2+1":                      "2.31.2",
		"nix (Lix, like Nix) 2.93.0\nSystem type": "2.93.0",
		"nix (Determinate Nix 3.6.1) 2.29.0":      "2.29.0",
		"nix (Nix) 2.3.16":                        "version 2.3.16, which is too old for flakes; upgrade to 2.4",
		"hello":                                   "names no version",
	} {
		scriptedNix(t, "echo '"+printed+"'")
		found, err := findNix(t.Context())
		if got := fmt.Sprint(found.release, err); !strings.Contains(got, wanted) {
			t.Errorf("%q gave %s, want %s", printed, got, wanted)
		}
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := findNix(t.Context()); err == nil || !strings.Contains(err.Error(), "no nix on PATH") {
		t.Errorf("without Nix: %v", err)
	}
}

func TestAFleetIsEvaluatedAFewAtATime(t *testing.T) {
	dir := t.TempDir()
	path := "/nix/store/" + strings.Repeat("a", 32) + "-system"
	scriptedNix(t, fmt.Sprintf(`[ "$1" != --version ] || exec echo 'nix (Nix) 2.26.3'
		cd %s; mkdir -p running/$$; sleep 0.1; ls running | wc -l >>counts; rmdir running/$$
		echo '{"system": {"path": "%s", "derivation": "%[2]s.drv"}}'`, dir, path))
	builder := NewBuilder(2)

	var reads sync.WaitGroup
	for i := range 8 {
		reads.Go(func() {
			flake := Flake{Source: "github:example/infra", Name: fmt.Sprint(i)}
			if _, err := builder.System(t.Context(), Request{Flake: flake}); err != nil {
				t.Error(err)
			}
		})
	}
	reads.Wait()
	counts, err := os.ReadFile(filepath.Join(dir, "counts"))
	if err != nil || len(strings.Fields(string(counts))) != 8 || strings.ContainsAny(string(counts), "345678") {
		t.Errorf("evaluations running at once: %q (%v)", counts, err)
	}
}

func TestASharedEvaluationOutlivesItsFirstCaller(t *testing.T) {
	dir := t.TempDir()
	path := "/nix/store/" + strings.Repeat("a", 32) + "-system"
	scriptedNix(t, fmt.Sprintf(`[ "$1" != --version ] || exec echo 'nix (Nix) 2.26.3'
		cd %s; echo >>starts; until [ -e finish ]; do sleep 0.1; done
		echo '{"system": {"path": "%s", "derivation": "%[2]s.drv"}}'`, dir, path))
	builder, req := NewBuilder(2), Request{Flake: Flake{Source: "github:example/infra", Name: "web"}}
	results := make(chan error)
	call := func(ctx context.Context, callers int) {
		go func() {
			_, err := builder.System(ctx, req)
			results <- err
		}()
		testhost.Eventually(t, "the caller waits", func() bool {
			builder.systems.mu.Lock()
			defer builder.systems.mu.Unlock()
			builds := slices.Collect(maps.Values(builder.systems.running))
			return len(builds) == 1 && builds[0].callers == callers
		})
	}
	first, cancel := context.WithCancel(t.Context())
	call(first, 1)
	call(t.Context(), 2)
	cancel()
	if err := <-results; !errors.Is(err, context.Canceled) {
		t.Errorf("the first caller got %v", err)
	}
	testenv.WriteFile(t, filepath.Join(dir, "finish"), "")
	testenv.Must(t, <-results)
	if starts, _ := os.ReadFile(filepath.Join(dir, "starts")); len(starts) != 1 {
		t.Errorf("Nix evaluated %d times", len(starts))
	}
}

func TestASettingThatTheDaemonIgnoresGetsAHint(t *testing.T) {
	path := "/nix/store/" + strings.Repeat("a", 32) + "-system"
	scriptedNix(t, fmt.Sprintf(`case "$*" in
		--version) echo 'nix (Nix) 2.26.3' ;;
		*" config show "*) echo '{}' ;;
		*" eval "*) echo '{"system": {"path": "%s", "derivation": "%[1]s.drv"}}' ;;
		*) echo "warning: ignoring untrusted substituter 'https://cache'" >&2; seq 500 >&2; exit 1 ;;
		esac`, path))
	_, err := NewBuilder(1).System(t.Context(), Request{Flake: Flake{"github:example/infra", "web"}, Build: true})
	if err == nil || !strings.Contains(err.Error(), "trusted-users") {
		t.Errorf("got %v", err)
	}
}

func TestTheLimitFollowsMemoryAndProcessors(t *testing.T) {
	for _, c := range []struct {
		gibibytes          uint64
		processors, wanted int
	}{{1, 4, 1}, {7, 4, 3}, {64, 4, 4}} {
		if got := evaluationsFor(c.gibibytes<<30, c.processors); got != c.wanted {
			t.Errorf("%+v: got %d", c, got)
		}
	}
	t.Setenv("CLOUDLESS_MAX_EVALUATIONS", " 12 ")
	if got, err := MaxEvaluations(); got != 12 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	t.Setenv("CLOUDLESS_MAX_EVALUATIONS", "0")
	if _, err := MaxEvaluations(); err == nil {
		t.Error("a limit of 0 would wait for ever")
	}
}
