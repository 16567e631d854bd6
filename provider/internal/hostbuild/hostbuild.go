// Package hostbuild has a host build a store path with its own Nix and its own binary caches.
//
// Build first asks the host for the path. Only a host that neither has it nor is building it gets the derivation,
// by the package push. The build is a job (scripts/job.sh) that runs detached from the connection, so nothing that
// happens to the deployer stops it, and any later Build of the same path joins it (scripts/follow.sh). The job
// keeps its result from the garbage collector until Release, a reboot, or a day in which nobody asks for it.
package hostbuild

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

var (
	//go:embed scripts/common.sh
	commonScript string
	//go:embed scripts/job.sh
	jobScript string
	//go:embed scripts/follow.sh
	followScript string
	//go:embed scripts/end.sh
	endScript string
)

const (
	// jobsFolder is $jobs of scripts/common.sh.
	jobsFolder = "/run/cloudless-build"
	// maxSilentSessions bounds the sessions in a row that are lost before they bring any of the log.
	maxSilentSessions = 5
	// maxStarts bounds how often one Build starts the build, since it may be the build that crashes the host.
	maxStarts = 2
)

// A Request says what to build, and where.
type Request struct {
	// Store has Derivation, which makes Output. Neither is read if the host has Output.
	Store              nixstore.Store
	Derivation, Output nixstore.Path
	// Files are names below Output, which Result.Has answers for.
	Files []string

	// These are as for a push, which they are passed on to. Redial also serves to follow the build again.
	Conn       *remote.Conn
	Redial     func(context.Context) (*remote.Conn, error)
	Pool       *push.Pool
	Root       string
	Substitute bool
	Identity   string
	Progress   func(push.Progress)

	// Before is called before the derivation is sent, with what `uname -m` prints on the host.
	// Its error ends the build and is returned as it is.
	Before func(derivation Derivation, machine string) error
	// Events hears of the build. It must not block.
	Events func(Event)
}

// An Event is a step of a build.
type Event struct {
	Kind EventKind
	Line string
	Err  error
}

// An EventKind says what has happened to a build.
type EventKind int

// The kinds of event, each with the field that it sets.
const (
	Started EventKind = iota
	Joined            // a build that another run started
	Logged            // Line of Nix's log, which is safe to print
	Lost              // Err that broke the link
)

// A Result describes an output that is on the host. Conn and Warnings are set beside an error too.
type Result struct {
	// Has says which of Request.Files the output has.
	Has map[string]bool
	// Platform is what the output's file `system` says, if it has one. Machine is what `uname -m` prints.
	Platform, Machine string
	// Conn is the last connection in use, for the caller to close. Those that it replaced are closed.
	Conn *remote.Conn
	// Warnings are for the user.
	Warnings []string
}

// Build makes the output valid on the host. Its own errors are *DerivationError, *FailedError and *UnfinishedError.
func Build(ctx context.Context, request Request) (Result, error) {
	b := &build{request: request, result: Result{Has: map[string]bool{}, Conn: request.Conn}}
	err := b.run(ctx)
	return b.result, err
}

// Release lets the host's garbage collector have an output of Build. Call it once that has a root of its own.
func Release(ctx context.Context, conn *remote.Conn, output nixstore.Path) error {
	return endJobs(ctx, conn, output.Hash())
}

// StopAll stops every build on the host, and releases every output.
func StopAll(ctx context.Context, conn *remote.Conn) error { return endJobs(ctx, conn, "") }

func endJobs(ctx context.Context, conn *remote.Conn, hash string) error {
	_, err := conn.Run(ctx, remote.Command{Script: commonScript + endScript, Args: []string{hash}, Root: true}, nil)
	return err
}

// errAbsent says that the host neither has the output nor is building it.
var errAbsent = errors.New("the host lacks the output")

// A build is the state of one call of Build.
type build struct {
	request Request
	result  Result

	// job is the ID of the job that we follow, or that the host is to give a new one.
	job string
	// building says that the host has reported that job as under way.
	building bool
	log      logReader
	// tail is the end of the log of a job that has failed.
	tail []byte
	// silentSessions counts the sessions since the last message of the log.
	silentSessions int
}

func (b *build) run(ctx context.Context) error {
	b.job = rand.Text()
	err := b.follow(ctx, "")
	for starts := 0; errors.Is(err, errAbsent); starts++ {
		if starts == maxStarts {
			return &FailedError{Output: b.request.Output, Cause: CauseStopped}
		}
		err = b.start(ctx)
	}
	return err
}

// start sends the derivation, and follows its build.
func (b *build) start(ctx context.Context) error {
	request := b.request
	derivation, err := ReadDerivation(ctx, request.Store, request.Derivation)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	name, err := derivation.outputName(request.Output)
	if err != nil {
		return err
	}
	if request.Before != nil {
		if err := request.Before(derivation, b.result.Machine); err != nil {
			return err
		}
	}

	copied, err := push.Closure(ctx, push.Request{
		Store:      request.Store,
		Paths:      []nixstore.Path{request.Derivation},
		Conn:       b.result.Conn,
		Redial:     request.Redial,
		Pool:       request.Pool,
		Root:       request.Root,
		Substitute: request.Substitute,
		Identity:   request.Identity,
		Progress:   request.Progress,
	})
	// The push protects the derivation from the garbage collector at first, and Nix does once it builds.
	defer copied.Release()
	b.result.Conn = copied.Conn
	b.result.Warnings = append(b.result.Warnings, copied.Warnings...)
	if err != nil {
		return err
	}
	b.job = rand.Text()
	b.building = false
	b.log = logReader{}
	return b.follow(ctx, string(request.Derivation)+"!"+name)
}

// follow runs sessions until one brings the end of the job. A host without a job builds target, unless that is empty.
func (b *build) follow(ctx context.Context, target string) error {
	for {
		if b.building {
			// If the job is gone, the host has probably restarted, and may have lost the derivation too.
			target = ""
		}
		err := b.session(ctx, target)
		b.silentSessions++
		lost := remote.Disconnected(err) && ctx.Err() == nil
		if lost && b.request.Redial != nil && b.silentSessions <= maxSilentSessions {
			if err = b.redial(ctx, err); err == nil {
				continue
			}
		}
		interrupted := err != nil && ctx.Err() != nil
		if b.building && (interrupted || remote.Disconnected(err)) {
			return &UnfinishedError{Output: b.request.Output, Err: cmp.Or(ctx.Err(), err)}
		}
		return err
	}
}

func (b *build) redial(ctx context.Context, cause error) error {
	b.emit(Event{Kind: Lost, Err: cause})
	b.result.Conn.Close()
	conn, err := b.request.Redial(ctx)
	if err == nil {
		b.result.Conn = conn
	}
	return err
}

// session runs scripts/follow.sh once, to its last message.
func (b *build) session(ctx context.Context, target string) error {
	offset := strconv.FormatInt(b.log.offset, 10)
	args := []string{commonScript + jobScript, b.request.Root, string(b.request.Output), target, b.job, offset}
	command := remote.Command{Script: commonScript + followScript, Args: append(args, b.request.Files...), Root: true}
	process, err := b.result.Conn.Start(ctx, command)
	if errors.Is(err, remote.ErrNoSession) {
		// The push and the caller may hold all the sessions that sshd allows on one connection.
		var conn *remote.Conn
		if conn, err = remote.Dial(ctx, b.result.Conn.Config()); err != nil {
			return err
		}
		defer conn.Close()
		process, err = conn.Start(ctx, command)
	}
	if err != nil {
		return err
	}
	defer process.Close()

	messages := bufio.NewReader(process.Stdout)
	for {
		m, err := readMessage(messages)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return hostError(cmp.Or(process.Wait(), errProtocol))
		} else if err != nil {
			return err
		}
		switch m.kind {
		case kindBuilt:
			return nil
		case kindAbsent:
			return errAbsent
		case kindFailed:
			return b.failure(m.value)
		default:
			b.note(m)
		}
	}
}

// note takes a message that is not the last of its session.
func (b *build) note(m message) {
	switch m.kind {
	case kindMachine:
		b.result.Machine = m.value
	case kindJob:
		if m.value != b.job {
			b.job = m.value
			b.log = logReader{}
			b.emit(Event{Kind: Joined})
		} else if !b.building {
			b.emit(Event{Kind: Started})
		}
		b.building = true
	case kindLog:
		b.silentSessions = 0
		for _, line := range b.log.add(m.number, m.log) {
			b.emit(Event{Kind: Logged, Line: line})
		}
	case kindTail:
		b.tail = m.log
	case kindHas:
		if m.number < int64(len(b.request.Files)) {
			b.result.Has[b.request.Files[m.number]] = true
		}
	case kindPlatform:
		b.result.Platform = m.value
	}
}

func (b *build) failure(status string) error {
	log := excerpt(string(b.tail))
	failed := &FailedError{Output: b.request.Output, Cause: causeOf(status, log), Log: log}
	if failed.Cause != CauseStopped {
		failed.LogFile = path.Join(jobsFolder, b.request.Output.Hash()+"."+b.job, "log")
	}
	return failed
}

func (b *build) emit(event Event) {
	if b.request.Events != nil {
		b.request.Events(event)
	}
}

// hostError makes the complaint of a script that has failed safe to print. Other errors stay as they are.
func hostError(err error) error {
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		complaint := cmp.Or(strings.TrimSpace(excerpt(exit.Stderr)), fmt.Sprint("status ", exit.Code))
		return &push.HostError{Output: complaint}
	}
	return err
}
