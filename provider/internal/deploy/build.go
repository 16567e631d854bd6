package deploy

import (
	"context"
	"path"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// releaseTimeout bounds the wait for a host to drop the GC root of a build.
const releaseTimeout = 30 * time.Second

// buildSystem is Stage's work for a request with BuildOnTarget.
func (h *Host) buildSystem(ctx context.Context, request Request) error {
	result, err := BuildSystem(ctx, request.Specialisation, h.emit, hostbuild.Request{
		Store:      request.Store,
		Derivation: request.Derivation,
		Output:     request.System,
		Conn:       h.conn,
		Pool:       request.Pool,
		Substitute: request.Substitute,
		Identity:   request.Identity,
		Redial: func(ctx context.Context) (*remote.Conn, error) {
			err := h.reconnect(ctx)
			return h.conn, err
		},
	})
	h.copyWarnings = result.Warnings
	if err != nil {
		return err
	}
	// A build may take hours, so what the host said before it no longer counts.
	return h.beginInspection(ctx, request.Query())
}

// releaseBuild drops the root that kept a built system until it was deployed.
func (h *Host) releaseBuild(ctx context.Context, request Request) {
	if !request.BuildOnTarget || request.staying {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// If this fails, the root expires by itself.
	_ = hostbuild.Release(ctx, h.conn, request.System)
}

// BuildSystem is Build for a NixOS system. It makes the checks on the host that CheckSystem and CheckPlatform make
// for a system in the local store.
func BuildSystem(
	ctx context.Context, specialisation string, emit func(Event), request hostbuild.Request,
) (hostbuild.Result, error) {
	link := path.Join("specialisation", specialisation)
	request.Files = append(systemFiles(), link)
	request.Before = func(derivation hostbuild.Derivation, machine string) error {
		return CheckPlatform(derivation.Platform, machine)
	}
	result, err := Build(ctx, emit, request)
	if err != nil {
		return result, err
	}
	for _, name := range systemFiles() {
		if !result.Has[name] {
			return result, &NotASystemError{System: request.Output, Lacks: name}
		}
	}
	if specialisation != "" && !result.Has[link] {
		return result, &SpecialisationError{System: request.Output, Name: specialisation}
	}
	return result, CheckPlatform(result.Platform, result.Machine)
}

// Build is hostbuild.Build with its progress as events.
func Build(ctx context.Context, emit func(Event), request hostbuild.Request) (hostbuild.Result, error) {
	request.Progress = func(progress push.Progress) { emit(Event{Kind: Copying, Copy: progress}) }
	request.Events = func(event hostbuild.Event) {
		switch event.Kind {
		case hostbuild.Started:
			emit(Event{Kind: Building, Subject: string(request.Output)})
		case hostbuild.Joined:
			emit(Event{Kind: JoiningBuild, Subject: string(request.Output)})
		case hostbuild.Logged:
			emit(Event{Kind: BuildOutput, Subject: event.Line})
		case hostbuild.Lost:
			emit(Event{Kind: LostBuild, Err: event.Err})
		}
	}
	return hostbuild.Build(ctx, request)
}
