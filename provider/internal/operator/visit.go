package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// What the commands have in common: visiting hosts side by side, and wording what went wrong.

const loginAdvice = "The provider block's ssh argument is not in state. Give its key with --identity, " +
	"and its user with --ssh-user."

// visit logs in to the host with a single try, and closes the connection after use.
func (h *host) visit(ctx context.Context, use func(*deploy.Host) error) error {
	opened, err := h.openOnce(ctx)
	if err != nil {
		return err
	}
	defer opened.Close()
	return use(opened)
}

// atOnce calls do for all hosts together, and returns their errors in the hosts' order. It sets no limit, because
// hosts that do not answer would fill any number of places, and the others would wait for their timeouts.
func atOnce(hosts []*host, do func(i int, h *host) error) []error {
	failures := make([]error, len(hosts))
	var running sync.WaitGroup
	for i, h := range hosts {
		running.Go(func() { failures[i] = do(i, h) })
	}
	running.Wait()
	return failures
}

// adviceOn returns the next step after an error, or "" if the error says all that is known.
func adviceOn(err error) string {
	advice := deploy.Advice(err)
	switch {
	case errors.As(err, new(*remote.LoginError)):
		return advice + " " + loginAdvice
	case advice == "" && errors.Is(err, context.DeadlineExceeded):
		return "If the host or the link needs longer, raise --timeout."
	}
	return advice
}

// explain words an error for the user, with the host's label in front and the next step. It is nil if err is.
func (h *host) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return exitError{code: exitInterrupted}
	case adviceOn(err) == "":
		return fmt.Errorf("%s: %w", h.Label, err)
	}
	return fmt.Errorf("%s: %w\n\n%s", h.Label, err, adviceOn(err))
}

// reportFailures prints the error of each host that has one, and returns how many have. Advice that several hosts
// share is printed once, below them.
func reportFailures(w io.Writer, hosts []*host, failures []error) int {
	var advices []string
	lines := map[string]string{}
	failed := 0
	for i, err := range failures {
		if err != nil {
			failed++
			advice := adviceOn(err)
			advices = append(advices, advice)
			lines[advice] += fmt.Sprintf("%s: %v\n", hosts[i].Label, err)
		}
	}
	for _, advice := range distinct(advices) {
		fmt.Fprintf(w, "\n%s\n", printableLines(strings.TrimSpace(lines[advice]+advice)))
	}
	return failed
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
