package rollout

import (
	"context"
	"errors"
	"fmt"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

// Explain words Err for a user, about the host of that name: a summary, then what failed and what to do.
func (r Result) Explain(host string) (summary, detail string) {
	if stopped, ok := errors.AsType[*StoppedError](r.Err); ok {
		// A large group prints this for each of its hosts, and the error that matters must not drown in it.
		return "Rollout stopped", fmt.Sprintf("%s was not changed, because %s.", host, stopped)
	}
	if hook, ok := errors.AsType[*deploy.HookError](r.Err); ok && !errors.Is(hook, context.Canceled) {
		return "A before hook failed", fmt.Sprintf("%s\n\n%s was not changed. Correct the hook, or what it met, "+
			"and try again.", hook, host)
	}
	return r.Outcome.Explain(host, r.Err)
}

// ExplainAfter is Explain for AfterErr.
func (r Result) ExplainAfter(host string) (summary, detail string) {
	return "An after hook failed", fmt.Sprintf("%s\n\n%s may still be out of service. "+
		"The next apply runs its after hooks again.", r.AfterErr, host)
}
