package fluence

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// ErrGone means that several reads agree: the object is removed or was never there.
var ErrGone = errors.New("does not exist in this account")

// ErrRemoved is the ErrGone of an object that the API still lists, as removed. That proves that it was this account's.
var ErrRemoved = fmt.Errorf("%w any more", ErrGone)

// ErrInterfacesHidden means that a VM which is not running does not say what interfaces it has.
var ErrInterfacesHidden = errors.New("the VM lists no interfaces in its present status")

// An error shows no more than this of what the server sent.
const (
	maxTextRunes  = 500
	maxViolations = 10
)

// Printable shortens a text that the server sent, and blanks what would act on a terminal.
func Printable(text string) string {
	short := fmt.Sprintf("%.*s", maxTextRunes, text)
	if len(short) < len(text) {
		short += "…"
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, short)
}

// An Error is a refusal by the API.
type Error struct {
	Method, Path string
	Status       int
	Code         string // empty if the reply was not one of Fluence's envelopes
	Message      string
	Violations   []Violation

	retryAfter time.Duration
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%s %s: HTTP %d", e.Method, e.Path, e.Status)
	if e.Code != "" {
		text += " " + Printable(e.Code)
	}
	text += ": " + Printable(e.Message)
	for _, v := range e.Violations[:min(len(e.Violations), maxViolations)] {
		text += "\n  - " + Printable(v.String())
	}
	if more := len(e.Violations) - maxViolations; more > 0 {
		text += fmt.Sprintf("\n  and %d more", more)
	}
	return text
}

// Mentions reports whether the code, or any value in a violation, is one of the words.
func (e *Error) Mentions(words ...string) bool {
	inViolation := slices.ContainsFunc(e.Violations, func(v Violation) bool { return v.mentions(words) })
	return inViolation || slices.Contains(words, e.Code)
}

func newError(r request, resp reply) *Error {
	e := &Error{Method: r.method, Path: r.path, Status: resp.status}
	e.retryAfter = parseRetryAfter(resp.header.Get("Retry-After"))
	var envelope struct {
		Code       string      `json:"code"`
		Error      string      `json:"error"`
		Violations []Violation `json:"violations"`
	}
	// A violation of an unknown shape must not hide the code, so what could be decoded is used.
	_ = json.Unmarshal(resp.body, &envelope)
	e.Code, e.Message, e.Violations = envelope.Code, envelope.Error, envelope.Violations
	if e.Message == "" {
		e.Message = http.StatusText(e.Status)
	}
	return e
}

func parseRetryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(strings.TrimSpace(header), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(at), 0), 24*time.Hour)
	}
	return 0
}

// A ConnectionError means that no usable reply came.
type ConnectionError struct {
	Endpoint string
	Err      error

	sent bool
}

func (e *ConnectionError) Error() string {
	return fmt.Sprintf("no usable reply from %s: %v", e.Endpoint, e.Err)
}

func (e *ConnectionError) Unwrap() error { return e.Err }

// An UncertainError ends a create of which some try may have taken effect.
type UncertainError struct{ Err error }

func (e *UncertainError) Error() string { return e.Err.Error() }
func (e *UncertainError) Unwrap() error { return e.Err }

// A StatusError means that an object is in a status that waiting will not mend.
type StatusError struct {
	Noun, ID string
	Status   Status
	Reason   string
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s %.80s has the status %.80q: %s", e.Noun, e.ID, e.Status,
		Printable(e.Reason)), ": ")
}

// Transient reports whether an error says nothing about the request itself.
func Transient(err error) bool {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status == http.StatusTooManyRequests || mayHaveActed(e)
	}
	_, lost := errors.AsType[*ConnectionError](err)
	return lost
}

// Refused reports whether the API understood a request and declined it, so that nothing changed.
func Refused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && !Transient(e)
}

// mayHaveActed reports whether a request that ended with this error may have taken effect all the same.
func mayHaveActed(err error) bool {
	if e, ok := errors.AsType[*Error](err); ok {
		// This code comes with a 503, but is a lasting refusal.
		outage := e.Status >= http.StatusInternalServerError && e.Code != "platform_default_unavailable"
		return outage || e.Status == http.StatusRequestTimeout || e.Code == "request_in_progress"
	}
	e, ok := errors.AsType[*ConnectionError](err)
	return ok && e.sent
}

// inUse picks refusals caused by a dependency that is still being made or released.
func inUse(e *Error) bool {
	return e.Mentions("attached_to_vm", "vpc_has_live_children", "storage_removal_in_progress",
		"materializing", "inUse", "diskInUse", "notReady")
}

// inTransition adds the unspecific refusals that an object gives while it changes.
func inTransition(e *Error) bool {
	return inUse(e) || e.Status == http.StatusNotAcceptable || e.Code == "conflict"
}

func hasStatus(err error, statuses ...int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(statuses, e.Status)
}

func unauthorised(err error) bool {
	return hasStatus(err, http.StatusUnauthorized, http.StatusForbidden)
}

// demandsKey reports whether a request was refused for want of an idempotency key.
func demandsKey(err error) bool {
	return hasStatus(err, http.StatusBadRequest) && strings.Contains(strings.ToLower(err.Error()), "idempotency")
}

// deletedSince reports whether a repeated create was told that its first try made an object, which is now deleted.
func deletedSince(err error) bool { return hasStatus(err, http.StatusGone) }

func rateLimited(err error) bool { return hasStatus(err, http.StatusTooManyRequests) }

// refusedInStatus reports whether a refusal may be due to the status that the object had at that moment.
func refusedInStatus(err error) bool {
	return Refused(err) && hasStatus(err, http.StatusNotFound, http.StatusNotAcceptable, http.StatusConflict)
}

func mentions(err error, words ...string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Mentions(words...)
}

func retryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.retryAfter
	}
	return 0
}

// A Violation is one reason for a refusal. The API has a dozen shapes and adds
// more, so it is kept as it came.
type Violation map[string]any

// String returns the type, then the other fields: "dependency (id: …, kind: subnet, reason: missing)".
func (v Violation) String() string {
	if field, ok := v["field"]; ok {
		return fmt.Sprintf("%v: %v", field, v["reason"])
	}
	if inner, ok := v["violation"].(map[string]any); ok {
		return Violation(inner).String()
	}
	var details []string
	for _, name := range slices.Sorted(maps.Keys(v)) {
		value := v[name]
		if inner, ok := value.(map[string]any); ok {
			value = Violation(inner)
		}
		if name != "type" && value != nil {
			details = append(details, fmt.Sprintf("%s: %v", name, value))
		}
	}
	kind, _ := v["type"].(string)
	if len(details) == 0 {
		return kind
	}
	return strings.TrimSpace(kind + " (" + strings.Join(details, ", ") + ")")
}

func (v Violation) mentions(words []string) bool {
	for _, value := range v {
		switch value := value.(type) {
		case string:
			if slices.Contains(words, value) {
				return true
			}
		case map[string]any:
			if Violation(value).mentions(words) {
				return true
			}
		}
	}
	return false
}

// Scope returns the scope that an API key needs for the refused call, or "" if it needs none.
func (e *Error) Scope() string {
	noun, rest, _ := strings.Cut(strings.TrimPrefix(e.Path, "/v3/"), "/")
	if strings.HasSuffix(rest, "/subnets") {
		noun = "subnets"
	}
	access := ":write"
	if e.Method == http.MethodGet {
		access = ":read"
	}
	switch noun {
	case "account":
		return "account:read"
	case "clusters", "datacenters":
		return "clusters:read"
	case "configurations":
		return "vm:list"
	case "prices", "vm-estimates":
		return "prices:read"
	case "ssh-keys":
		return map[string]string{
			http.MethodGet: "ssh_key:list", http.MethodPost: "ssh_key:create", http.MethodDelete: "ssh_key:remove",
		}[e.Method]
	case "public-ips":
		return "public_ip" + access
	case "security-groups":
		return "security_groups" + access
	case "storages", "storage-types":
		return "storage" + access
	case "subnets":
		return "subnet" + access
	case "vpcs":
		return "vpc" + access
	case "vms":
		return "vms" + access
	}
	return ""
}
