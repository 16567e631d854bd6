package sandbox

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// A refusal is an error reply. Its code is from the common envelope, and is
// translated for the operations that use the VM envelope, which has fewer.
type refusal struct {
	status        int
	code, message string
	fields        []fieldViolation
	// details are the tagged violations that only the VM envelope can carry.
	details []doc
}

type fieldViolation struct {
	Field  string `json:"field"`
	Reason string `json:"reason"`
}

var vmEnvelopeCodes = []string{
	"bad_request", "not_found", "conflict", "request_in_progress", "idempotency_conflict", "idempotent_resource_gone",
	"cleanup_snapshot_unavailable", "vm_not_live", "vm_not_draft", "platform_default_unavailable", "service_unavailable",
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func notFound(kind, id string) *refusal {
	return refuse(http.StatusNotFound, "not_found", "%s %s not found", kind, id)
}

func conflict(code, format string, args ...any) *refusal {
	return refuse(http.StatusConflict, code, format, args...)
}

func unprocessable(code, format string, args ...any) *refusal {
	return refuse(http.StatusUnprocessableEntity, code, format, args...)
}

func (r *refusal) with(details ...doc) *refusal {
	r.details = append(r.details, details...)
	return r
}

func (r *refusal) at(field, reason string) *refusal {
	r.fields = append(r.fields, fieldViolation{field, reason})
	return r
}

func writeRefusal(w http.ResponseWriter, rt *route, err error) {
	var r *refusal
	if !errors.As(err, &r) {
		r = refuse(http.StatusServiceUnavailable, "service_unavailable", "%v", err)
	}
	body := doc{"code": r.code, "error": r.message}
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden || r.status == http.StatusTooManyRequests:
	case rt.traits&vmEnvelope != 0:
		body["code"] = r.vmCode()
		tagged := mapped(r.fields, func(f fieldViolation) doc {
			return doc{"type": "field", "field": f.Field, "reason": f.Reason}
		})
		if tagged = append(tagged, r.details...); len(tagged) > 0 {
			body["violations"] = tagged
		}
	case len(r.fields) > 0:
		body["violations"] = r.fields
	}
	writeJSON(w, r.status, body)
}

func (r *refusal) vmCode() string {
	switch {
	case r.status == http.StatusRequestEntityTooLarge:
		return "payload_too_large"
	case slices.Contains(vmEnvelopeCodes, r.code):
		return r.code
	case r.status == http.StatusConflict:
		return "conflict"
	default:
		return "admission_refused"
	}
}
