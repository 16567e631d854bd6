package deploy

import (
	"context"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Status is what a host says about itself.
type Status struct {
	hostjob.Status
	// Contents answers Question.ContentsOf.
	Contents *Contents
}

func newStatus(host *hostjob.Status, err error) (*Status, error) {
	if err != nil {
		return nil, err
	}
	status := &Status{Status: *host}
	if len(host.Closure) > 0 {
		status.Contents = newContents()
	}
	for _, member := range host.Closure {
		status.Contents.add(member.Path, member.Size)
	}
	return status, nil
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
		return s.RunningNeedsReboot
	}
	return s.BootNeedsReboot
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

func (q Question) query() hostjob.Query {
	links := map[Action]hostjob.Link{Switch: hostjob.RunningLink, Test: hostjob.RunningLink, Boot: hostjob.BootLink}
	query := hostjob.Query{System: q.System, Specialisation: q.Specialisation, ClosureOf: links[q.ContentsOf], Known: q.Known}
	for _, file := range q.Files {
		query.Files = append(query.Files, hostjob.FileQuery{Path: file.Path, Owner: file.Owner, Group: file.Group})
	}
	return query
}

func (d *deployment) question() Question {
	question := Question{System: d.System, Specialisation: d.Specialisation, Files: slices.Clone(d.Files)}
	for _, path := range d.Remove {
		if !slices.ContainsFunc(d.Files, func(file File) bool { return file.Path == path }) {
			question.Files = append(question.Files, unwanted(path))
		}
	}
	return question
}

// Inspect reads a host with one command, and changes nothing.
func Inspect(ctx context.Context, conn *remote.Conn, question Question) (*Status, error) {
	return newStatus(hostjob.Inspect(ctx, conn, question.query()))
}
