// Package progress shows a person what many hosts and builds are at, as whole lines of plain text.
//
//	printer := progress.New(os.Stderr)
//	task := printer.Begin(hostName)
//	host, err := deploy.Open(ctx, routes, task.Observe)
//	...
//	task.End(err)
//
// It never moves the cursor, because Terraform writes to the same terminal and a CI log has no cursor. To stay calm,
// it shows a routine step only once that lasts, and folds a crowd of tasks into a summary. It does not know any
// secret: whoever has one blanks it first. Line words one event for a caller that has a display of its own.
package progress

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const (
	// maxDetailed is how many tasks may be under way at once before they are folded into a summary.
	maxDetailed = 5
	// tickInterval is how often a printer looks for statuses and summaries that are due.
	tickInterval = 500 * time.Millisecond
	// summaryInterval is the time between two summaries, and maxRepeatInterval that between two which are equal.
	summaryInterval   = 5 * time.Second
	maxRepeatInterval = 30 * time.Second
	// maxStragglers is how many tasks get a line of their own after each summary.
	maxStragglers = 3
)

// A Printer writes the progress of its tasks. It is safe for concurrent use. A nil one shows nothing.
type Printer struct {
	output *lineQueue
	// neverFold shows every task in detail, however many there are.
	neverFold bool

	mu sync.Mutex
	// tasks are those under way, oldest first. The ticker runs while there are any.
	tasks  []*Task
	ticker *time.Timer
	// hasExample says that a task has been exempted from folding, to show what an activation prints.
	hasExample bool
	// done and failed count the folded tasks that have ended since the printer was last idle.
	done, failed int
	lastSummary  string
	// summarisedAt is when a summary was last considered, and summaryShownAt when one was last shown.
	summarisedAt, summaryShownAt time.Time
}

// New returns a printer that writes to w, or nil if CLOUDLESS_PROGRESS is off.
func New(w io.Writer) *Printer {
	p := &Printer{output: newLineQueue(w)}
	switch setting := os.Getenv("CLOUDLESS_PROGRESS"); strings.ToLower(strings.TrimSpace(setting)) {
	case "off", "false", "no", "0":
		return nil
	case "all":
		p.neverFold = true
	case "", "on", "true", "yes", "1":
	default:
		p.print("cloudless", fmt.Sprintf("CLOUDLESS_PROGRESS=%s is ignored; set it to on, off or all", setting))
	}
	return p
}

// Begin starts a task, whose lines have the name in front. The caller must End it.
func (p *Printer) Begin(name string) *Task {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	task := &Task{printer: p, name: name, began: now, stage: "starting", stageBegan: now, shownAt: now}
	p.tasks = append(p.tasks, task)
	if len(p.tasks) == 1 {
		p.summarisedAt = now
		p.ticker = time.AfterFunc(tickInterval, p.tick)
	}
	// A task that follows a folded one is folded too, or else the last few of a fleet would each be told in full.
	crowded := len(p.tasks) > maxDetailed || slices.ContainsFunc(p.tasks, (*Task).folded)
	if crowded && !p.neverFold {
		for _, task := range p.tasks {
			task.inCrowd = true
		}
	}
	return task
}

// remove forgets a task that has ended. The caller holds the lock.
func (p *Printer) remove(task *Task, failed bool) {
	p.tasks = slices.DeleteFunc(p.tasks, func(other *Task) bool { return other == task })
	switch {
	case len(p.tasks) == 0:
		p.ticker.Stop()
		p.done = 0
		p.failed = 0
	case task.inCrowd && failed:
		p.failed++
	case task.inCrowd:
		p.done++
	}
}

func (p *Printer) print(name, text string) {
	p.output.add(termtext.ShortLine("[" + name + "] " + text))
}

func (p *Printer) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.tasks) == 0 {
		return
	}
	p.ticker.Reset(tickInterval)
	for _, task := range p.tasks {
		task.showStatusIfDue()
	}
	if time.Since(p.summarisedAt) >= summaryInterval && slices.ContainsFunc(p.tasks, (*Task).folded) {
		p.summarisedAt = time.Now()
		p.showSummary()
		p.showStragglers()
	}
}

// showSummary counts the tasks by their stage.
func (p *Printer) showSummary() {
	counts := map[string]int{}
	for _, task := range p.tasks {
		counts[task.stage]++
	}
	var parts []string
	for _, stage := range slices.Sorted(maps.Keys(counts)) {
		part := fmt.Sprintf("%d %s", counts[stage], stage)
		if stage == stageCopying {
			part += p.copyTotals()
		}
		parts = append(parts, part)
	}
	if p.done > 0 {
		parts = append(parts, fmt.Sprintf("%d done", p.done))
	}
	if p.failed > 0 {
		parts = append(parts, fmt.Sprintf("%d failed", p.failed))
	}
	summary := strings.Join(parts, ", ")
	if summary != p.lastSummary || time.Since(p.summaryShownAt) >= maxRepeatInterval {
		p.lastSummary = summary
		p.summaryShownAt = time.Now()
		p.print("all", summary)
	}
}

// showStragglers gives a line to the folded tasks that have gone longest without one, so that each has its turn.
func (p *Printer) showStragglers() {
	stragglers := slices.DeleteFunc(slices.Clone(p.tasks), func(task *Task) bool { return !task.straggles() })
	slices.SortStableFunc(stragglers, func(a, b *Task) int { return a.shownAt.Compare(b.shownAt) })
	for _, task := range stragglers[:min(len(stragglers), maxStragglers)] {
		task.show(cmp.Or(task.status, task.stage))
	}
}
