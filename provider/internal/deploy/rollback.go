package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A Rollback is the intervention that takes a host to one of its generations, and holds it there.
type Rollback struct {
	Intervention
	// Generation has the request's system. The profile gets that system anew, under the next free number.
	Generation int
	// Left is the system that the host leaves.
	Left nixstore.Path
	// LeftSince is when the profile got that system. It is zero if the profile has another.
	LeftSince time.Time
	// Hold is the system that the host's hold names afterwards. It is empty if the rollback ends the hold.
	Hold nixstore.Path
}

// ErrNoEarlierGeneration means that the host has no system to go back to.
var ErrNoEarlierGeneration = errors.New("the host has no earlier generation with another system")

// ErrAlreadyThere means that the host is on the system of the generation that was asked for.
var ErrAlreadyThere = errors.New("the host is on that generation's system already")

// A GenerationError names a generation that the host does not have.
type GenerationError struct {
	Number    int
	Available []int
}

func (e *GenerationError) Error() string {
	return fmt.Sprintf("the host has no generation %d, only %v", e.Number, e.Available)
}

// PlanRollback plans to go back to the generation with that number, or with zero to the previous system.
// The deployment's action and reboot policy apply, and its specialisation does if that system has it.
func (h *Host) PlanRollback(ctx context.Context, settings Settings, number int) (Rollback, error) {
	status, err := h.AwaitIdle(ctx)
	if err != nil {
		return Rollback{}, err
	}
	request := settings.Request
	left := nixstore.Path(request.Action.System(status))
	if left == "" {
		return Rollback{}, ErrNoSystem
	}
	onProfile, err := h.runsVariantOf(ctx, nixstore.Path(status.Boot), request.Specialisation, status)
	if err != nil {
		return Rollback{}, err
	}
	if onProfile {
		left = nixstore.Path(status.Boot)
	}

	generations, err := hostjob.GenerationSystems(ctx, h.conn)
	if err != nil {
		return Rollback{}, err
	}
	held := nixstore.Path(status.Held)
	if number == 0 {
		if number = previousGeneration(generations, status.Generation, left, held); number == 0 {
			return Rollback{}, ErrNoEarlierGeneration
		}
	}
	generation, exists := generations[number]
	system := generation.System
	if !exists {
		return Rollback{}, &GenerationError{Number: number, Available: slices.Sorted(maps.Keys(generations))}
	}
	if system == left && request.Action.Installs() && status.Boot != "" {
		// The host runs that system, and may still be set to boot another.
		left = nixstore.Path(status.Boot)
	}
	if system == left {
		return Rollback{}, ErrAlreadyThere
	}

	hold := holdAfterRollback(held, left, system, request.System)
	request.System = system
	request.hold = &hold
	if request.Specialisation != "" {
		variant, err := h.variantOf(ctx, system, request.Specialisation)
		if err != nil {
			return Rollback{}, err
		}
		if variant == "" {
			request.Specialisation = ""
		}
	}
	intervention, err := h.intervention(ctx, request, status, settings.SecretPaths)
	rollback := Rollback{Intervention: intervention, Generation: number, Left: left, Hold: hold}
	if current := generations[status.Generation]; current.System == left {
		rollback.LeftSince = current.Created
	}
	return rollback, err
}

// markLeft keeps later rollbacks from returning to the generation that this one has left.
func (d *deployment) markLeft(ctx context.Context, request Request) {
	before := request.basis
	if request.hold == nil || before.Generation == 0 || d.outcome.Status.Boot == before.Boot {
		return
	}
	mark := func() error { return hostjob.MarkLeft(ctx, d.host.conn, before.Generation, before.Boot) }
	if err := d.host.retryIfLost(ctx, mark); err != nil {
		d.outcome.Warnings = append(d.outcome.Warnings, fmt.Sprintf(
			"Once the hold has ended, another rollback may return to generation %d: %v", before.Generation, err))
	}
}

// previousGeneration returns the generation that a host goes back to from the system left, or zero if it has none.
// current is the number of the profile's generation, and held the system that the host's hold names, if any.
func previousGeneration(generations map[int]hostjob.GenerationSystem, current int, left, held nixstore.Path) int {
	numbers := slices.Sorted(maps.Keys(generations))
	newest := func(upTo int, fits func(nixstore.Path) bool) int {
		for _, number := range slices.Backward(numbers) {
			if number <= upTo && fits(generations[number].System) {
				return number
			}
		}
		return 0
	}
	// A system that a rollback has left is passed over, also after its hold has ended, until it is deployed again.
	rejected := map[nixstore.Path]bool{}
	for _, number := range numbers {
		rejected[generations[number].System] = generations[number].Left
	}
	rejected[left] = true
	rejected[held] = true

	// An earlier rollback has added a generation after the held one. Going on from that would lead forward again,
	// so the search starts from the generation which that rollback went to.
	start := current
	heldAt := newest(current, func(system nixstore.Path) bool { return system == held })
	if origin := newest(heldAt, func(system nixstore.Path) bool { return system == left }); origin > 0 {
		start = origin
	}
	return newest(start, func(system nixstore.Path) bool { return !rejected[system] })
}

// holdAfterRollback returns what the hold is to name once a host has gone from left to destination.
// A host has one hold, so one that keeps out the deployed system must outlast a further rollback.
func holdAfterRollback(held, left, destination, deployed nixstore.Path) nixstore.Path {
	switch {
	case left == deployed:
		return left
	case held == destination:
		return ""
	case held != "" && held == deployed:
		return held
	}
	return left
}
