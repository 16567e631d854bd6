package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxBodyBytes = 1 << 20

// A doc is a JSON object in a reply.
type doc = map[string]any

// A request is a call whose path, query and body have been parsed.
type request struct {
	*http.Request
	route *route
	// target and part are the first and second ID in the path.
	target, part string
	body         value
	query        map[string]any
	violations   []fieldViolation
	replyHeader  http.Header
}

var (
	wildcardPattern = regexp.MustCompile(`\{(\w+)\}`)
	indexedPattern  = regexp.MustCompile(`^(\w+)\[(\d{1,6})\]$`)
)

func (s *Sandbox) serve(rt *route, w http.ResponseWriter, raw *http.Request) {
	r := &request{Request: raw, route: rt, replyHeader: w.Header()}
	reply, err := s.answer(w, r)
	switch {
	case errors.Is(err, errNotModified):
		w.WriteHeader(http.StatusNotModified)
	case err != nil:
		writeRefusal(w, rt, err)
	case rt.status == http.StatusNoContent:
		w.WriteHeader(rt.status)
	default:
		writeJSON(w, rt.status, reply)
	}
}

// answer returns a reply that shares no memory with the account, since it is written after unlocking.
func (s *Sandbox) answer(w http.ResponseWriter, r *request) (any, error) {
	if r.route.traits&anonymous == 0 && !hasCredential(r.Header) {
		return nil, refuse(http.StatusUnauthorized, "unauthorized", "send any non-empty key in X-API-KEY")
	}
	r.parsePath()
	r.parseQuery(s.strict)
	if err := r.parseBody(w); err != nil {
		return nil, err
	}
	if err := r.invalid(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.handleOnce(r)
}

func hasCredential(h http.Header) bool {
	token, isBearer := strings.CutPrefix(h.Get("Authorization"), "Bearer ")
	return h.Get("X-API-KEY") != "" || (isBearer && token != "")
}

func (r *request) parsePath() {
	ids := []*string{&r.target, &r.part}
	for i, match := range wildcardPattern.FindAllStringSubmatch(r.route.pattern, -1) {
		*ids[i] = value{match[1], r.PathValue(match[1]), true, &r.violations}.id()
	}
}

func (r *request) parseQuery(strict bool) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		r.param("query").refuse(err.Error())
	}
	r.query = map[string]any{}
	arrays := map[string]map[int]any{}
	put := func(name string, index int, text string) {
		if arrays[name] == nil {
			arrays[name] = map[int]any{}
		}
		arrays[name][index] = queryText(text)
	}
	takes := func(name string) bool { return slices.Contains(strings.Fields(r.route.params), name) }

	for _, key := range slices.Sorted(maps.Keys(values)) {
		text, indexed := values[key][0], indexedPattern.FindStringSubmatch(key)
		switch {
		case len(values[key]) > 1:
			r.param(key).refuse("repeated; write an array as name[0]=a&name[1]=b")
		case indexed != nil && takes(indexed[1]+"[]"):
			index, _ := strconv.Atoi(indexed[2])
			put(indexed[1], index, text)
		case takes(key+"[]") && strict:
			r.param(key).refuse("write an array as name[0]=a&name[1]=b")
		case takes(key + "[]"):
			put(key, -1, text)
		case takes(key) && !strings.HasSuffix(key, "[]"):
			r.query[key] = queryText(text)
		default:
			r.param(key).refuse("unknown_parameter")
		}
	}
	for name, items := range arrays {
		r.query[name] = mapped(slices.Sorted(maps.Keys(items)), func(index int) any { return items[index] })
	}
}

func (r *request) parseBody(w http.ResponseWriter) error {
	r.body = value{path: "$", found: &r.violations}
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if r.route.traits&(hasBody|optionalBody) == 0 {
		return nil
	}
	if tooLarge := (*http.MaxBytesError)(nil); errors.As(err, &tooLarge) {
		return refuse(http.StatusRequestEntityTooLarge, "bad_request", "the body is over %d bytes", maxBodyBytes)
	}
	if err == nil && len(text) == 0 && r.route.traits&optionalBody != 0 {
		return nil
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return refuse(http.StatusBadRequest, "bad_request", "send a body with Content-Type: application/json")
	}
	if err != nil || !utf8.Valid(text) || !json.Valid(text) {
		return refuse(http.StatusBadRequest, "bad_request", "the body is not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	r.body.present = true
	return decoder.Decode(&r.body.raw)
}

func (r *request) param(name string) value {
	raw, present := r.query[name]
	return value{name, raw, present, &r.violations}
}

// paramList reads a filter that is an array in some operations and a single value in others.
func (r *request) paramList(name string) []value {
	param := r.param(name)
	if _, single := param.raw.(queryText); single {
		return []value{param}
	}
	return param.items()
}

// invalid returns the violations noted so far as an error, the first of each field only.
func (r *request) invalid() error {
	if len(r.violations) == 0 {
		return nil
	}
	fields := slices.CompactFunc(r.violations, func(a, b fieldViolation) bool { return a.Field == b.Field })
	err := refuse(http.StatusBadRequest, "bad_request", "invalid request: %s: %s", fields[0].Field, fields[0].Reason)
	err.fields = fields
	return err
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// A failed write means that the client has gone, and there is nobody to tell.
	_ = json.NewEncoder(w).Encode(body)
}
