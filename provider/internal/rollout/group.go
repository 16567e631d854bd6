// Package rollout deploys to the hosts of a group a few at a time, and drains each while it changes.
//
//	group, err := groups.Join(name, hostName, settings)
//	member := rollout.Member{Name: hostName, Group: group, Hooks: hooks, Timeout: time.Hour}
//	defer member.Begin()()
//	host, err := deploy.Open(ctx, routes, member.Observe)
//	result := member.Deploy(ctx, host, request) // beside those of the other members
//
// Nobody knows the members in advance: Terraform starts a resource when its dependencies are done and one of its
// -parallelism slots is free, and the resource keeps that slot while it waits. So a member only ever waits for
// members that have begun: for those that hold a place, which wait for nobody, and for unwell ones, which wait only
// for those. That is why a rollout cannot deadlock, and why the canary, the member that goes first and alone, is
// whichever is ready first.
package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

// Settings are a group's, and must be the same for each of its members.
type Settings struct {
	// MaxParallel is how many hosts may change at once, after the first has succeeded alone. Zero means 1.
	MaxParallel int
	// Soak is how long a changed host's health checks must go on passing.
	Soak time.Duration
}

func (s Settings) String() string {
	return fmt.Sprintf("max_parallel = %d and soak = %q", s.MaxParallel, s.Soak)
}

// Groups holds the groups of one run. The zero value has none yet.
type Groups struct {
	mu     sync.Mutex
	byName map[string]*Group
}

// Join returns the group of that name, whose letter case does not matter. The first member to join decides the
// settings. One with others gets a *DisagreementError, and stops the group.
func (g *Groups) Join(name, member string, settings Settings) (*Group, error) {
	settings.MaxParallel = max(1, settings.MaxParallel)
	g.mu.Lock()
	defer g.mu.Unlock()
	key := strings.ToLower(name)
	group, exists := g.byName[key]
	if !exists {
		group = &Group{name: name, firstMember: member, settings: settings}
		if g.byName == nil {
			g.byName = map[string]*Group{}
		}
		g.byName[key] = group
	}
	if group.settings != settings {
		group.Stop(member)
		return nil, &DisagreementError{
			Group:    group.name,
			Members:  [2]string{group.firstMember, member},
			Settings: [2]Settings{group.settings, settings},
		}
	}
	return group, nil
}

// A DisagreementError names two members of a group, and the settings of each.
type DisagreementError struct {
	Group    string
	Members  [2]string
	Settings [2]Settings
}

func (e *DisagreementError) Error() string {
	return fmt.Sprintf("in the rollout group %q, %s has %s, but %s has %s",
		e.Group, e.Members[0], e.Settings[0], e.Members[1], e.Settings[1])
}

// A StoppedError means that a member was not changed, because another has failed.
type StoppedError struct{ Group, FailedMember string }

func (e *StoppedError) Error() string {
	return fmt.Sprintf("the rollout of %q stopped at %s", e.Group, e.FailedMember)
}

// A Group hands out places to its members. A nil one, that of a host outside any rollout, never stops.
type Group struct {
	name        string
	firstMember string
	settings    Settings

	mu sync.Mutex
	// taken counts the places that are held.
	taken int
	// turns counts the places that have been handed out.
	turns int
	// canaryPassed says that a member has changed and is well. Until then there is one place.
	canaryPassed bool
	// stopped is nil, or a *StoppedError.
	stopped error
	// unwell counts the members that have begun, and whose hosts an earlier run has left unwell. While there are
	// any, only urgent tickets get a place.
	unwell int
	// queue has the tickets of the members that wait, in the order in which they get a place.
	queue []*ticket
}

// A ticket is a member's request for a place.
type ticket struct {
	// urgent puts the ticket at the head of the queue.
	urgent bool
	// answered is closed once the fields below are set: err for a refusal, and canary and turn for a place.
	answered chan struct{}
	err      error
	canary   bool
	turn     int
}

// Stop refuses places from now on, because a member has failed. Only the first call counts.
func (g *Group) Stop(failedMember string) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped == nil {
		g.stopped = &StoppedError{Group: g.name, FailedMember: failedMember}
		g.answerTickets()
	}
}

// err gives a *StoppedError once the group has stopped.
func (g *Group) err() error {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stopped
}

// countUnwell adds to the number of unwell members.
func (g *Group) countUnwell(change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unwell += change
	g.answerTickets()
}

// enter gets a place, which the caller must then leave, and says whether that took a wait. An urgent member passes
// those that wait already.
func (g *Group) enter(ctx context.Context, urgent bool, emit func(deploy.Event)) (waited bool, _ error) {
	t := &ticket{urgent: urgent, answered: make(chan struct{})}
	ahead, waited := g.enqueue(t)
	if waited {
		emit(deploy.Event{Kind: deploy.WaitingForTurn, Subject: g.name, Count: ahead})
	}
	select {
	case <-t.answered:
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		g.withdraw(t)
		return waited, ctx.Err()
	case t.err != nil:
		return waited, t.err
	case t.canary:
		emit(deploy.Event{Kind: deploy.TakingFirstTurn, Subject: g.name})
	default:
		emit(deploy.Event{Kind: deploy.TakingTurn, Subject: g.name, Count: t.turn})
	}
	return waited, nil
}

// enqueue reports whether the ticket has to wait for its answer, and for about how many members.
func (g *Group) enqueue(t *ticket) (ahead int, waits bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	position := len(g.queue)
	if t.urgent {
		position = 0
	}
	g.queue = slices.Insert(g.queue, position, t)
	g.answerTickets()
	position = slices.Index(g.queue, t)
	// Unwell members that have not asked for a place yet may be all that the ticket waits for.
	return max(g.taken+position, g.unwell), position >= 0
}

// withdraw takes a ticket out of the queue, or gives back the place that it has got meanwhile.
func (g *Group) withdraw(t *ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if position := slices.Index(g.queue, t); position >= 0 {
		g.queue = slices.Delete(g.queue, position, position+1)
	} else if t.err == nil {
		g.taken--
		g.answerTickets()
	}
}

// leave gives a place back. passed says that the member has changed and is well.
func (g *Group) leave(passed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.taken--
	g.canaryPassed = g.canaryPassed || passed
	g.answerTickets()
}

// answerTickets hands out the free places, or refuses every ticket of a stopped group. The caller holds the lock.
func (g *Group) answerTickets() {
	places := 1
	if g.canaryPassed {
		places = g.settings.MaxParallel
	}
	for len(g.queue) > 0 {
		t := g.queue[0]
		mayEnter := g.taken < places && (t.urgent || g.unwell == 0)
		if g.stopped == nil && !mayEnter {
			return
		}
		g.queue = g.queue[1:]
		t.err = g.stopped
		if t.err == nil {
			t.canary = !g.canaryPassed
			g.taken++
			g.turns++
			t.turn = g.turns
		}
		close(t.answered)
	}
}
