package progress

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
)

const system = "/nix/store/00000000000000000000000000000000-nixos-system-app"

// A screen keeps each write apart.
type screen struct{ writes []string }

func (s *screen) Write(p []byte) (int, error) {
	s.writes = append(s.writes, string(p))
	return len(p), nil
}

// shown runs work on a simulated clock, and returns the lines that its printer wrote.
func shown(t *testing.T, setting string, work func(*Printer)) (lines []string) {
	t.Helper()
	t.Setenv("CLOUDLESS_PROGRESS", setting)
	var display screen
	synctest.Test(t, func(*testing.T) {
		work(New(&display))
		synctest.Wait()
	})
	for _, write := range display.writes {
		line, whole := strings.CutSuffix(write, "\n")
		if !whole || strings.Contains(line, "\n") {
			t.Errorf("a write is not one whole line: %q", write)
		}
		lines = append(lines, line)
	}
	return lines
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// copyFor reports a copy of 10 MB a second.
func copyFor(task *Task, seconds int) {
	// The reports fall between the printer's ticks.
	time.Sleep(tickInterval / 5)
	for second := 1; second <= seconds; second++ {
		time.Sleep(time.Second)
		task.Observe(deploy.Event{Kind: deploy.Copying, Copy: push.Progress{
			Paths: second, TotalPaths: seconds,
			Bytes: int64(second) * 10e6, TotalBytes: int64(seconds) * 10e6, Sent: int64(second) * 1e6,
			Sending: time.Duration(second) * time.Second,
		}})
	}
}

func activate(task *Task) {
	task.Observe(deploy.Event{Kind: deploy.Activating, Subject: system})
	task.Observe(deploy.Event{Kind: deploy.Output, Subject: "\x1b[1mrestarting\x1b[0m app.service"})
	time.Sleep(time.Second)
	task.Observe(deploy.Event{Kind: deploy.Running, Subject: system})
	task.End(nil)
}

func TestOneHostIsToldInFull(t *testing.T) {
	wantLines(t, shown(t, "", func(printer *Printer) {
		task := printer.Begin("web")
		task.Observe(deploy.Event{Kind: deploy.Connecting})
		copyFor(task, 6)
		activate(task)
	}),
		"[web] copying: 30.0 MB of 60.0 MB at 10.0 MB/s, 4s left",
		"[web] copying: 50.0 MB of 60.0 MB at 10.0 MB/s, 2s left",
		"[web] copied 60.0 MB in 6.0s at 10.0 MB/s, sent as 6.0 MB",
		"[web] activating nixos-system-app",
		"[web] | restarting app.service",
		"[web] done in 7.1s: running nixos-system-app",
	)
}

func TestQuickWorkShowsNothingUnlessItFails(t *testing.T) {
	wantLines(t, shown(t, "", func(printer *Printer) {
		for _, err := range []error{nil, errors.New("no route\nand advice")} {
			task := printer.Begin("web")
			task.Status("evaluating", "evaluating")
			time.Sleep(time.Second)
			task.End(err)
		}
	}), "[web] failed after 1.0s: no route")
}

func TestACorrectionIsShownOnlyAfterTheStatusThatItCorrects(t *testing.T) {
	wantLines(t, shown(t, "", func(printer *Printer) {
		for _, lasts := range []time.Duration{time.Second, 3 * time.Second} {
			task := printer.Begin("web")
			task.Status("evaluating", "evaluating")
			time.Sleep(lasts)
			task.Correct("cached")
			task.End(nil)
		}
	}), "[web] evaluating", "[web] cached", "[web] done in 3.0s")
}

func deployFleet(printer *Printer) {
	var hosts sync.WaitGroup
	for i := range 50 {
		task := printer.Begin(fmt.Sprint("app-", i))
		hosts.Go(func() {
			copyFor(task, 60)
			activate(task)
		})
	}
	hosts.Wait()
}

func TestFiftyHostsAreSummedUpAndOneIsShownAsAnExample(t *testing.T) {
	lines := shown(t, "", deployFleet)
	text := strings.Join(lines, "\n")
	for part, want := range map[string]int{
		"] done in 1m1s: running nixos-system-app":                        50,
		"| restarting app.service":                                        1,
		"[all] 50 copying (14.50 GB of 30.00 GB at 500.0 MB/s, 32s left)": 1,
	} {
		if got := strings.Count(text, part); got != want {
			t.Errorf("%q is shown %d times, want %d:\n%s", part, got, want, text)
		}
	}
	if len(lines) > 50+60 {
		t.Errorf("beside each host's last line there is more than one a second:\n%s", text)
	}
}

func TestTheSetting(t *testing.T) {
	wantLines(t, shown(t, " OFF\r", deployFleet))
	if got := strings.Count(strings.Join(shown(t, "all", deployFleet), "\n"), "| restarting"); got != 50 {
		t.Errorf("with all, the output of %d hosts is shown", got)
	}
	wantLines(t, shown(t, "quiet", func(*Printer) {}),
		"[cloudless] CLOUDLESS_PROGRESS=quiet is ignored; set it to on, off or all")
}

func TestAFloodOfOutputIsCounted(t *testing.T) {
	lines := shown(t, "", func(printer *Printer) {
		task := printer.Begin("web")
		for range maxOutputLines + 7 {
			task.Output("chatter")
		}
		task.End(nil)
	})
	wantLines(t, lines[maxOutputLines:], "[web] (7 more lines of output)", "[web] done in 0.0s")
}

func TestNixsLog(t *testing.T) {
	wantLines(t, shown(t, "", func(printer *Printer) {
		task := printer.Begin("#web")
		for _, line := range []string{
			"fetching Git repository 'https://me:token@example.com/infra'",
			"warning: Git tree '/infra' is dirty",
			"these 2 derivations will be built:",
			"  " + system + ".drv",
			"this path will be fetched (0.01 MiB download, 0.04 MiB unpacked):",
			"copying path '" + system + "' from 'https://cache.nixos.org'...",
			"building '" + system + ".drv'...",
			"app> compiling",
		} {
			task.Nix(line)
			time.Sleep(maxRepeatInterval)
		}
		task.End(nil)
	}),
		"[#web] fetching Git repository 'https://example.com/infra'",
		"[#web] these 2 derivations will be built",
		"[#web] this path will be fetched (0.01 MiB download, 0.04 MiB unpacked)",
		"[#web] fetching nixos-system-app (1 of 1)",
		"[#web] building nixos-system-app (1 of 2)",
		"[#web] | app> compiling",
		"[#web] done in 4m0s",
	)
}

func TestABuildOnAHostShowsItsWarningsToo(t *testing.T) {
	wantLines(t, shown(t, "", func(printer *Printer) {
		task := printer.Begin("web")
		task.Observe(deploy.Event{Kind: deploy.Building, Subject: system})
		for _, line := range []string{
			"warning: unable to download 'https://cache.nixos.org/nix-cache-info'",
			"this derivation will be built:",
			"  " + system + ".drv",
			"app> compiling",
		} {
			task.Observe(deploy.Event{Kind: deploy.BuildOutput, Subject: line})
		}
		task.End(nil)
	}),
		"[web] building nixos-system-app on the host",
		"[web] | warning: unable to download 'https://cache.nixos.org/nix-cache-info'",
		"[web] this derivation will be built",
		"[web] | app> compiling",
		"[web] done in 0.0s",
	)
}

// A hang would leave every goroutine blocked, which synctest reports as a failure.
func TestADisplayThatNobodyReadsHoldsNoHostUp(t *testing.T) {
	t.Setenv("CLOUDLESS_PROGRESS", "all")
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()
		began := time.Now()
		deployFleet(New(writer))
		if took := time.Since(began); took > 62*time.Second+flushTimeout {
			t.Errorf("61 simulated seconds of work took %s", took)
		}
	})
}
