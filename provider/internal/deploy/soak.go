package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// soakPause is the time between two rounds of health checks during a soak.
const soakPause = time.Second

var errNoTimeToSoak = errors.New("too little time was left for the soak")

// A SoakError is a health check that had passed, and failed during the soak.
type SoakError struct {
	HealthError
	// After is how far the soak had got.
	After time.Duration
}

func (e *SoakError) Error() string {
	return fmt.Sprintf("%s into the soak, %s", e.After.Round(time.Second), e.HealthError.Error())
}

// soak returns how long the job for these changes must wait for the soak. The soak of a system that does not run
// yet comes after its reboot.
func (c Changes) soak() time.Duration {
	if c.Dormant || c.TrialBoot {
		return 0
	}
	return c.Request.Soak
}

// soak repeats the health checks, which have passed, until the request's Soak is over. Its error is a *SoakError,
// or that of ctx.
func (h *Host) soak(ctx context.Context, request Request) error {
	if request.Soak == 0 {
		return nil
	}
	h.emit(Event{Kind: Soaking, Duration: request.Soak})
	began := time.Now()
	for left := request.Soak; left > 0; left = request.Soak - time.Since(began) {
		if !sleep(ctx, min(left, soakPause)) {
			return ctx.Err()
		}
		for _, check := range request.HealthChecks {
			err := h.repeatCheck(ctx, check)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil {
				last := excerpt(strings.Split(err.Error(), "\n"), request.Files)
				return &SoakError{HealthError{Check: check.String(), Last: last}, time.Since(began)}
			}
		}
	}
	return nil
}

// repeatCheck gives a check one try. With more, a service that keeps crashing and coming back would get through.
// A lost SSH connection says nothing about the service, so a try that meets one does not count.
func (h *Host) repeatCheck(ctx context.Context, check HealthCheck) error {
	limit := cmp.Or(check.Timeout, DefaultCheckTimeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := h.tryCheck(ctx, check)
	for remote.Disconnected(err) && sleep(ctx, firstCheckPause) {
		err = h.tryCheck(ctx, check)
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("timed out after %s", limit)
	}
	return err
}
