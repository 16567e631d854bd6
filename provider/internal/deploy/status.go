package deploy

import (
	"bytes"
	"context"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Status is what a host says about itself.
type Status struct {
	// Running and Boot are the systems behind /run/current-system and the system profile; empty for none.
	Running, Boot string
	// Generation is the profile's, or zero. Generations counts them all.
	Generation, Generations int
	// Busy says that a deployment is under way, and Interrupted that one died and left files behind.
	Busy, Interrupted bool

	// Target, Files and Contents answer a Question.
	Target   string
	Files    map[string]HostFile
	Contents *Contents

	runningNeedsReboot, bootNeedsReboot bool
	machine, bootID, lastJob            string
	// unproven is a system whose activation began since boot, but whose job did not succeed.
	unproven string
}

// System returns the system that an action answers for.
func (s *Status) System(action Action) string {
	if action.Activates() {
		return s.Running
	}
	return s.Boot
}

// RebootRequired reports whether that system's kernel, initrd, modules or parameters differ from the booted ones.
func (s *Status) RebootRequired(action Action) bool {
	if action.Activates() {
		return s.runningNeedsReboot
	}
	return s.bootNeedsReboot
}

// A Question asks a host for more than it always tells. All of it is optional.
type Question struct {
	// System and Specialisation are resolved into Status.Target, if the host holds them.
	System         nixstore.Path
	Specialisation string
	// Files are looked up by path, owner and group.
	Files []File
	// ContentsOf asks for the closure of Status.System(ContentsOf), unless that is Known.
	ContentsOf Action
	Known      string
}

func (q Question) command(script string) remote.Command {
	link := map[Action]string{Switch: "/run/current-system", Test: "/run/current-system", Boot: "/nix/var/nix/profiles/system"}[q.ContentsOf]
	args := []string{string(q.System), q.Specialisation, link, q.Known}
	for _, file := range q.Files {
		args = append(args, file.Path, file.Owner, file.Group)
	}
	return remote.Command{Script: script, Args: args, Root: true}
}

// Inspect reads a host with one command, and changes nothing.
func Inspect(ctx context.Context, conn *remote.Conn, question Question) (*Status, error) {
	output, err := conn.Run(ctx, question.command(inspectScript), nil)
	if err != nil {
		return nil, err
	}
	found, err := newReportReader(bytes.NewReader(output)).next(nil)
	if err != nil {
		return nil, err
	}
	return found.status(), nil
}
