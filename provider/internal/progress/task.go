package progress

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const (
	// statusDelay is how long a stage must last before its status is shown, and the least time between two statuses.
	statusDelay = 2 * time.Second
	// A task shows at most maxOutputLines of a program's output in each outputInterval.
	maxOutputLines = 100
	outputInterval = 10 * time.Second
)

// A Task is the work on one host or system. Its methods are safe for concurrent use, and only End waits for
// the output. A nil one shows nothing.
//
// A stage is a few words by which a summary counts tasks, such as "copying".
type Task struct {
	printer *Printer
	name    string
	began   time.Time

	// The printer's lock guards the rest.

	ended bool
	// inCrowd says that too many tasks were under way beside this one, and example that it is told in full anyway.
	inCrowd, example bool

	stage      string
	stageBegan time.Time
	// status is the latest word on the stage, and shown the latest line, which was shown at shownAt.
	status, shown string
	shownAt       time.Time
	// statusIsNew says that the status has not been shown, and has not been overtaken by output.
	statusIsNew bool

	// copy is the latest report of a copy that had something to send.
	copy push.Progress
	// builds and downloads count what Nix has begun.
	builds, downloads nixCount
	// result goes into the last line.
	result string

	// outputLines counts the lines of output since outputSince, and omitted those that were too many.
	outputLines, omitted int
	outputSince          time.Time
}

// Step shows that a stage has begun, unless the task is folded.
func (t *Task) Step(stage, text string) { t.update(func() { t.step(stage, text) }) }

// Status is Step for what is routine, or changes often: it is shown only if the stage lasts, and then ever less often.
func (t *Task) Status(stage, text string) { t.update(func() { t.setStatus(stage, text) }) }

// Correct replaces a status that has proved wrong. It is shown at once if the task has shown anything.
func (t *Task) Correct(text string) {
	t.update(func() {
		if t.shown == "" {
			t.setStatus(t.stage, text)
		} else {
			t.step(t.stage, text)
		}
	})
}

// Output shows a line that a program printed, unless the task is folded.
func (t *Task) Output(line string) { t.update(func() { t.output(line) }) }

// End shows how the task has ended, and waits a moment for its lines to be written. Of an error it shows the first
// line. A task that succeeds quickly with nothing to tell shows nothing. Calls after the first do nothing.
func (t *Task) End(err error) {
	t.update(func() {
		t.ended = true
		t.printer.remove(t, err != nil)
		took := duration(time.Since(t.began))
		switch {
		case err != nil:
			reason, _, _ := strings.Cut(err.Error(), "\n")
			t.show(fmt.Sprintf("failed after %s: %s", took, reason))
		case t.result != "" && t.folded() && t.copy.TotalBytes > 0:
			t.show(fmt.Sprintf("done in %s: %s; %s", took, t.result, copied(t.copy)))
		case t.result != "":
			t.show(fmt.Sprintf("done in %s: %s", took, t.result))
		case t.shown != "":
			t.show("done in " + took)
		}
	})
	if t != nil {
		t.printer.output.flush()
	}
}

// update runs change under the printer's lock, unless the task is nil or has ended.
func (t *Task) update(change func()) {
	if t == nil {
		return
	}
	t.printer.mu.Lock()
	defer t.printer.mu.Unlock()
	if !t.ended {
		change()
	}
}

func (t *Task) folded() bool { return t.inCrowd && !t.example }

func (t *Task) setStatus(stage, text string) {
	if stage != t.stage {
		t.stage = stage
		t.stageBegan = time.Now()
	}
	t.status = text
	t.statusIsNew = text != t.shown
}

func (t *Task) step(stage, text string) {
	t.setStatus(stage, text)
	if !t.folded() {
		t.show(text)
	}
}

// notice is step for what a folded task shows too.
func (t *Task) notice(stage, text string) {
	t.setStatus(stage, text)
	if text != t.shown {
		t.show(text)
	}
}

func (t *Task) output(line string) {
	if t.folded() || strings.TrimSpace(line) == "" {
		return
	}
	if time.Since(t.outputSince) >= outputInterval {
		t.outputSince = time.Now()
		t.outputLines = 0
	}
	if t.outputLines++; t.outputLines > maxOutputLines {
		t.omitted++
		return
	}
	t.show("| " + termtext.LastOverwrite(line))
}

func (t *Task) show(text string) {
	if t.omitted > 0 {
		t.printer.print(t.name, fmt.Sprintf("(%d more lines of output)", t.omitted))
		t.omitted = 0
	}
	t.printer.print(t.name, text)
	t.shown = text
	t.shownAt = time.Now()
	t.statusIsNew = false
}

// showStatusIfDue repeats a status after a quarter of the time that its stage has lasted, within bounds.
func (t *Task) showStatusIfDue() {
	lasted := time.Since(t.stageBegan)
	pause := min(max(lasted/4, statusDelay), maxRepeatInterval)
	if t.statusIsNew && !t.folded() && lasted >= statusDelay && time.Since(t.shownAt) >= pause {
		t.show(t.status)
	}
}

// straggles reports whether a folded task has been long at its stage, and has something to tell of it.
// One that waits for its turn has not: the summary counts it.
func (t *Task) straggles() bool {
	hasNews := t.statusIsNew || time.Since(t.shownAt) >= maxRepeatInterval
	return t.folded() && hasNews && t.stage != stageWaitingForTurn && time.Since(t.stageBegan) >= summaryInterval
}

// becomeExample exempts the task from folding, unless one that is under way or has ended was exempted already.
func (t *Task) becomeExample() {
	if t.inCrowd && !t.printer.hasExample {
		t.printer.hasExample = true
		t.example = true
	}
}

// copyTotals sums up the copies that are under way, or gives nothing if none has begun to send.
func (p *Printer) copyTotals() string {
	copying := slices.DeleteFunc(slices.Clone(p.tasks), func(task *Task) bool { return task.stage != stageCopying })
	var done, total, rate int64
	for _, task := range copying {
		done += task.copy.Done()
		total += task.copy.TotalBytes
		rate += task.copy.Rate()
	}
	if total == 0 {
		return ""
	}
	return " (" + amounts(done, total, rate) + ")"
}
