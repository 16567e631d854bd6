package sandbox

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
)

const keyHeader = "Idempotency-Key"

var keyPattern = regexp.MustCompile(`^[A-Za-z0-9._:-]{1,128}$`)

// A repeatable is the result of an operation that takes a key. It gives the reply, at first and at each replay.
type repeatable func(*request) (any, error)

type replay struct {
	input    string
	reply    repeatable
	repeated bool
}

// current replies with an object as it is by then, or with 410 once it has been removed.
func current[T row](item T, view func(T) doc) repeatable {
	return func(*request) (any, error) {
		if r := item.base(); r.gone() {
			return nil, refuse(http.StatusGone, "idempotent_resource_gone", "%s, which this key created, has been removed", r.id)
		}
		return view(item), nil
	}
}

// handleOnce runs the handler, unless the request repeats an earlier one.
func (s *Sandbox) handleOnce(r *request) (any, error) {
	key, err := r.idempotencyKey()
	if err != nil {
		return nil, err
	}
	input, err := json.Marshal(r.body.raw)
	if err != nil {
		return nil, err
	}
	scope := r.route.pattern + " " + r.target + " " + key
	if earlier := s.replays[scope]; earlier != nil {
		return s.repeat(r, earlier, string(input))
	}

	result, err := r.route.handle(s, r)
	reply, ok := result.(repeatable)
	if err != nil || !ok {
		return result, err
	}
	if key != "" {
		s.replays[scope] = &replay{input: string(input), reply: reply}
	}
	return reply(r)
}

func (s *Sandbox) repeat(r *request, earlier *replay, input string) (any, error) {
	if earlier.input != input {
		return nil, conflict("idempotency_conflict", "this key was used with another body")
	}
	if s.strict && !earlier.repeated {
		earlier.repeated = true
		r.replyHeader.Set("Retry-After", strconv.Itoa(int(s.step.Seconds())))
		return nil, conflict("request_in_progress", "the first request with this key is still running")
	}
	return earlier.reply(r)
}

func (r *request) idempotencyKey() (string, error) {
	key, sent := r.Header.Get(keyHeader), len(r.Header.Values(keyHeader)) > 0
	header := value{path: keyHeader, found: &r.violations}
	switch traits := r.route.traits; {
	case sent && (traits&rejectsKey != 0 || traits&takesKey != 0 && r.body.isText()):
		header.refuse("not_supported")
	case traits&(takesKey|needsKey) == 0:
		return "", nil
	case !sent && traits&needsKey != 0:
		header.refuse("required")
	case sent && !keyPattern.MatchString(key):
		header.refuse("must be 1 to 128 letters, digits or ._:-")
	}
	return key, r.invalid()
}
