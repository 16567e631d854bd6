package deploy

// A PausedError ends a deployment with Request.Pause that is about to alter the host. The system has been staged,
// and the same request without Pause goes on from there.
type PausedError struct{ Changes Changes }

func (*PausedError) Error() string { return "the deployment was paused before it changed the host" }

// pause gives a *PausedError if the request is to end here, at a host with that status.
func (r Request) pause(status *Status) error {
	if !r.Pause {
		return nil
	}
	// The job at hand may be only a first part of the request, as it is before nixos-rebuild, so the whole is planned.
	if changes := Plan(r, status); changes.Alters() {
		return &PausedError{changes}
	}
	return nil
}

// Alters reports whether the changes affect what the host runs or boots. Pruning generations, and tidying up after
// a job that died, do not.
func (c Changes) Alters() bool {
	reinstalls := c.Install && c.Request.Reinstall
	return c.Disrupts() || c.ChangesSystem() || reinstalls
}

// Disrupts reports whether the changes may disturb what runs on the host: they activate a system, change a file,
// or may end in a reboot.
func (c Changes) Disrupts() bool {
	// Whether a system needs a reboot may be known only once the host has been given it.
	mayReboot := c.Request.rebootDue(c.Before) || (c.Request.mayReboot() && c.ChangesSystem())
	return c.Activate || c.changesFiles() || mayReboot
}

// Satisfied reports whether a host with that status has all that the request asks for.
func (r Request) Satisfied(status *Status) bool { return Plan(r.fulfilled(), status).Empty() }
