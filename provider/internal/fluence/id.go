package fluence

import (
	"slices"
	"strings"

	"github.com/google/uuid"
)

// IsID reports whether s is a UUID, in either case, with or without hyphens.
func IsID(s string) bool {
	return (len(s) == 36 || len(s) == 32) && uuid.Validate(s) == nil
}

// NormalID spells a UUID in lower case with hyphens, and leaves other text alone.
func NormalID(s string) string {
	if !IsID(s) {
		return s
	}
	return uuid.MustParse(s).String()
}

// SameID reports whether two spellings name one object.
func SameID(a, b string) bool { return strings.EqualFold(NormalID(a), NormalID(b)) }

// HasID reports whether a list names the object.
func HasID(ids []string, id string) bool {
	return slices.ContainsFunc(ids, func(other string) bool { return SameID(id, other) })
}
