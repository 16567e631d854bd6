package sandbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// A value is one place in a request's body or query. Reading it as the wrong type notes a
// violation and gives the zero value, as an absent one does, so a handler reads all and checks once.
// encoding/json's structs would not do: they ignore letter case and take null for absent.
type value struct {
	path    string
	raw     any
	present bool
	found   *[]fieldViolation
}

// queryText is the raw form of a query parameter, which stands for a string, a number or a boolean.
type queryText string

var namePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,23}[a-z0-9])?$`)

func (v value) refuse(reason string) { *v.found = append(*v.found, fieldViolation{v.path, reason}) }

func (v value) null() bool { return v.present && v.raw == nil }

// nullable treats null as absent.
func (v value) nullable() value {
	v.present = v.raw != nil
	return v
}

func as[T any](v value, want string) T {
	typed, ok := v.raw.(T)
	if v.present && !ok {
		v.refuse("must be " + want)
	}
	return typed
}

// object checks that v is an object with no fields but these.
func (v value) object(fields ...string) value {
	for _, name := range slices.Sorted(maps.Keys(as[map[string]any](v, "an object"))) {
		if !slices.Contains(fields, name) {
			v.field(name).refuse("unknown_field")
		}
	}
	return v
}

// patch is object for the body of a PATCH, which must change something.
func (v value) patch(fields ...string) value {
	if object, ok := v.raw.(map[string]any); ok && len(object) == 0 {
		v.refuse("empty_patch")
	}
	return v.object(fields...)
}

func (v value) field(name string) value {
	object, _ := v.raw.(map[string]any)
	raw, present := object[name]
	return value{strings.TrimPrefix(v.path+"."+name, "$."), raw, present, v.found}
}

// need is field for one that must be there whenever v is.
func (v value) need(name string) value {
	field := v.field(name)
	if v.present && !field.present {
		field.refuse("required")
	}
	return field
}

func (v value) items() []value {
	var items []value
	for i, raw := range as[[]any](v, "an array") {
		items = append(items, value{fmt.Sprintf("%s[%d]", v.path, i), raw, true, v.found})
	}
	return items
}

func (v value) isText() bool {
	_, ok := v.raw.(string)
	return ok
}

func (v value) text() string {
	if text, ok := v.raw.(queryText); ok {
		return string(text)
	}
	return as[string](v, "a string")
}

func (v value) enum(options ...string) string {
	text := v.text()
	if v.present && !slices.Contains(options, text) {
		v.refuse("must be one of " + strings.Join(options, ", "))
	}
	return text
}

func (v value) name() string {
	text := v.text()
	if v.present && !namePattern.MatchString(text) {
		v.refuse("must be 1 to 25 lower-case letters, digits or inner hyphens")
	}
	return text
}

// id gives a UUID in its canonical spelling.
func (v value) id() string {
	if !v.present {
		return ""
	}
	id, err := uuid.Parse(v.text())
	if err != nil {
		v.refuse("must be a UUID")
	}
	return id.String()
}

func (v value) ids() []string { return mapped(v.items(), value.id) }

func (v value) boolean() bool {
	if _, ok := v.raw.(queryText); ok {
		return v.enum("true", "false") == "true"
	}
	return as[bool](v, "a boolean")
}

func (v value) integerOr(absent, lowest, highest int) int {
	if !v.present {
		return absent
	}
	digits, ok := v.raw.(queryText)
	if !ok {
		digits = queryText(as[json.Number](v, "a number"))
	}
	n, err := strconv.Atoi(string(digits))
	if err != nil || n < lowest || n > highest {
		v.refuse(fmt.Sprintf("must be a whole number from %d to %d", lowest, highest))
		return absent
	}
	return n
}

// gigabytes gives a volume's size, which is the smallest allowed when absent.
func (v value) gigabytes(lowest int) int { return v.integerOr(lowest, lowest, math.MaxUint32) }
