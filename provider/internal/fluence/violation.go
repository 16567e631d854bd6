package fluence

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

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
