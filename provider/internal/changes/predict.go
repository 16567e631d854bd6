package changes

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// Manager stands in Units.Restart for systemd itself, which executes itself anew and stops nothing for that.
const Manager = "systemd"

// A Host is a running system.
type Host struct {
	System *System
	// Active lists the units that run or are starting. If it is empty, since the host did not say, those that a
	// boot starts are taken to be.
	Active []string
}

// Units says what happens to units. Each list is sorted, and no unit is in two.
type Units struct {
	Start, Stop, Restart, Reload []string
	// KeepRunning have changed, but go on as they were started.
	KeepRunning []string
}

// Predict says what happens when the host switches to next, and then restarts those of restart that the switch has
// not started. With a nil next there is no switch.
func Predict(host Host, next *System, restart []string) Units {
	p := newPrediction(host, next)
	if next != nil {
		for name := range p.active {
			p.compareUnit(name)
		}
		p.compareFstab()
		p.compareManager()
	}
	p.restart.add(restart...)
	p.followDependencies()
	return p.units()
}

// AfterReboot returns what is left of a prediction if the host reboots, which no unit outlives.
func (u Units) AfterReboot() Units {
	restart := slices.Concat(u.Restart, u.Reload, u.KeepRunning)
	slices.Sort(restart)
	return Units{Start: u.Start, Stop: u.Stop, Restart: restart}
}

type set map[string]bool

func (s set) add(names ...string) {
	for _, name := range names {
		s[name] = true
	}
}

// A prediction first collects the jobs that the switch gives systemd, and then adds those that follow from them.
type prediction struct {
	old, next *System
	active    set
	// A unit can be in several of these. A service is usually stopped before activation, and started after it.
	stop, start, restart, reload, keep set
	// newMounts has the units of new lines in fstab, which have no files.
	newMounts set
}

func newPrediction(host Host, next *System) *prediction {
	p := &prediction{
		old: host.System, next: next, active: set{},
		stop: set{}, start: set{}, restart: set{}, reload: set{}, keep: set{}, newMounts: set{},
	}
	p.active.add(host.Active...)
	if len(p.active) == 0 {
		p.active = p.old.startedWith(set{"multi-user.target": true})
		maps.DeleteFunc(p.active, func(name string, _ bool) bool {
			unit, _ := p.old.unit(name)
			return unit.Masked
		})
	}
	if next == nil {
		p.next = p.old
	} else {
		// Every switch restarts this target, for the services that must come before all others.
		p.start.add("sysinit-reactivation.target")
	}
	return p
}

func isTarget(name string) bool { return path.Ext(name) == ".target" }

// compareUnit decides on an active unit.
func (p *prediction) compareUnit(name string) {
	before, defined := p.old.unit(name)
	// A masked unit can be active, as a mount is that something else has made. It counts as an empty file.
	existed := defined || before.Masked
	after, exists := p.next.unit(name)
	_, hasOwnEntry := p.next.Units[name]
	// An instance that the system had asked for goes with its drop-ins. One that was started by hand stays.
	withdrawn := before.DropInsOnly && !hasOwnEntry
	switch {
	case existed && (!exists || withdrawn):
		if !before.OutlivesRemoval {
			p.stop.add(name)
		}
	case isTarget(name):
		p.renewTarget(name, after)
	case !existed:
		// The unit comes from a generator or was made at run time.
	case before.Settings != after.Settings:
		p.applyPolicy(name, after)
	case asksForReload(before.Triggers, after.Triggers) || asksForReload(before.Reloadable, after.Reloadable):
		p.reload.add(name)
	}
}

func asksForReload(before, after string) bool { return after != "" && after != before }

// renewTarget starts an active target again, which is how new units come to start.
func (p *prediction) renewTarget(name string, target Unit) {
	sleeps := name == "suspend.target" || name == "hibernate.target" || name == "hybrid-sleep.target"
	if !sleeps && !target.Manual {
		p.start.add(name)
	}
	if target.Cycled {
		p.stop.add(name)
	}
}

// applyPolicy decides on an active unit whose settings have changed.
func (p *prediction) applyPolicy(name string, after Unit) {
	switch kind := path.Ext(name); {
	case kind == ".path" || kind == ".slice":
		// systemd applies their settings when it reads its files again.
	case kind == ".socket":
		p.keep.add(name)
	case holdsTheSystem(name):
		p.reload.add(name)
	case kind == ".mount":
		p.restart.add(name)
	case after.OnChange == reloadInPlace:
		p.reload.add(name)
	case after.OnChange == keepRunning:
		p.keep.add(name)
	case after.OnChange == restartInPlace || kind != ".service":
		p.restart.add(name)
	default:
		p.stopAndStart(name, after)
	}
}

// stopAndStart leaves the start of a service to its sockets, if it has any.
func (p *prediction) stopAndStart(name string, service Unit) {
	sockets := service.Sockets
	if len(sockets) == 0 {
		prefix, _, _ := strings.Cut(strings.TrimSuffix(name, ".service"), "@")
		sockets = []string{prefix + ".socket"}
	}
	hasSocket := false
	for _, socket := range sockets {
		_, exists := p.next.Units[socket]
		hasSocket = hasSocket || exists
		if p.active[socket] {
			p.stop.add(socket)
		}
		if p.active[socket] && exists {
			p.start.add(socket)
		}
	}
	p.stop.add(name)
	if !hasSocket || service.NotSocketActivated {
		p.start.add(name)
	}
}

func (p *prediction) compareFstab() {
	for name, before := range p.old.Mounts {
		switch after, exists := p.next.Mounts[name]; {
		case !exists:
			p.stop.add(before.starter(name))
		case before.Source != after.Source && !holdsTheSystem(name):
			p.restart.add(name)
		case before.Options != after.Options:
			p.reload.add(name)
		case before.Source != after.Source:
			p.keep.add(name)
		}
	}
	for name, after := range p.next.Mounts {
		if _, existed := p.old.Mounts[name]; !existed && !after.Manual {
			p.newMounts.add(after.starter(name))
		}
	}
}

func (p *prediction) compareManager() {
	if p.old.Parts[systemdPart] != p.next.Parts[systemdPart] || p.old.Manager != p.next.Manager {
		p.restart.add(Manager)
	}
}

// followDependencies adds the jobs that systemd derives from those of the switch. Units are stopped while it still
// has the old system's files, and restarted and started once it has the new one's.
func (p *prediction) followDependencies() {
	p.stop = p.old.stoppedWith(p.stop, p.active)
	running := maps.Clone(p.active)
	maps.DeleteFunc(running, func(name string, _ bool) bool { return p.stop[name] })
	p.restart = p.next.stoppedWith(p.restart, running)

	for name := range p.reload {
		// A unit that has gone down with another cannot be reloaded, so the switch starts it.
		if p.stop[name] {
			p.start.add(name)
		}
	}
	maps.Copy(p.start, p.restart)
	p.start = p.next.startedWith(p.start)
}

// stoppedWith returns the units together with all active ones that stop, or restart, when those do.
func (s *System) stoppedWith(units, active set) set {
	dependants := map[string][]string{}
	for name := range active {
		for _, other := range dependenciesOf(name, s.Needs, s.PartOf) {
			dependants[other] = append(dependants[other], name)
		}
	}
	return reach(units, func(name string) []string { return dependants[name] })
}

// startedWith returns the units together with all that starting them starts. systemd looks through units that are
// active already, but not through masked ones.
func (s *System) startedWith(units set) set {
	return reach(units, func(name string) []string {
		if s.Units[name].Masked {
			return nil
		}
		return dependenciesOf(name, s.Needs, s.Wants)
	})
}

// dependenciesOf returns what the tables have for a unit and for its template.
func dependenciesOf(name string, tables ...map[string][]string) []string {
	var others []string
	for _, table := range tables {
		for _, other := range slices.Concat(table[name], table[templateOf(name)]) {
			// Templates that name ever longer instances of each other end here.
			if other = expand(other, name); IsUnitName(other) {
				others = append(others, other)
			}
		}
	}
	return others
}

// maxReach is far beyond any real system. It bounds the work on templates whose instances multiply.
const maxReach = 20_000

func reach(from set, neighbours func(string) []string) set {
	reached := maps.Clone(from)
	for queue := slices.Sorted(maps.Keys(from)); len(queue) > 0 && len(reached) < maxReach; queue = queue[1:] {
		for _, name := range neighbours(queue[0]) {
			if !reached[name] {
				reached.add(name)
				queue = append(queue, name)
			}
		}
	}
	return reached
}

// units gives each unit the one effect that its jobs have together.
func (p *prediction) units() Units {
	touched := set{}
	for _, jobs := range []set{p.stop, p.start, p.restart, p.reload, p.keep, p.newMounts} {
		maps.Copy(touched, jobs)
	}
	wantedBefore := p.old.startedWith(p.active)

	var units Units
	for _, name := range slices.Sorted(maps.Keys(touched)) {
		after, defined := p.next.unit(name)
		// A unit that was wanted before and is not active has a condition that fails, and most likely still does.
		skipped := after.Conditional && wantedBefore[name]
		startsAnew := p.start[name] && defined && !p.active[name] && !skipped
		comesBack := p.stop[name] && p.start[name] && defined
		switch {
		case isTarget(name) && (defined || !p.stop[name]):
			// A target runs nothing, and all are started again at each switch.
		case startsAnew || p.newMounts[name]:
			units.Start = append(units.Start, name)
		case comesBack || p.restart[name]:
			units.Restart = append(units.Restart, name)
		case p.stop[name]:
			units.Stop = append(units.Stop, name)
		case p.reload[name]:
			units.Reload = append(units.Reload, name)
		case p.keep[name]:
			units.KeepRunning = append(units.KeepRunning, name)
		}
	}
	return units
}
