package cloud

import (
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// text turns the API's "" into null.
func text(s string) types.String {
	if s == "" {
		return types.StringNull()
	}
	return types.StringValue(s)
}

// A stringValue is a types.String, or a string of one of the types in semantic.go.
type stringValue interface {
	attr.Value
	ValueString() string
}

// isSet reports whether a value is known and not empty.
func isSet(v stringValue) bool { return v.ValueString() != "" }

// isGiven reports whether a value is set, or may be once it is known.
func isGiven(v stringValue) bool { return v.IsUnknown() || isSet(v) }

func isKnown(v attr.Value) bool { return !v.IsNull() && !v.IsUnknown() }

// nullIfUnknown serves the types whose zero value is null.
func nullIfUnknown[T attr.Value](v T) T {
	if v.IsUnknown() {
		var null T
		return null
	}
	return v
}

// orElse returns the configured value, or the fallback if there is none.
func orElse[T attr.Value](configured, fallback T) T {
	if configured.IsNull() {
		return fallback
	}
	return configured
}

func textList(values []string) types.List {
	elements := make([]attr.Value, len(values))
	for i, value := range values {
		elements[i] = types.StringValue(value)
	}
	return types.ListValueMust(types.StringType, elements)
}

func unknownTexts() types.List { return types.ListUnknown(types.StringType) }

// textsOf returns the known elements of a list of strings.
func textsOf(list types.List) []string {
	var values []string
	for _, element := range list.Elements() {
		if s, ok := element.(types.String); ok && isSet(s) {
			values = append(values, s.ValueString())
		}
	}
	return values
}

func normalIDs(ids []string) []string {
	normal := make([]string, len(ids))
	for i, id := range ids {
		normal[i] = fluence.NormalID(id)
	}
	return normal
}

// withID returns the IDs and one more, unless that is unset or among them.
func withID(ids []string, id types.String) []string {
	if !isSet(id) || fluence.HasID(ids, id.ValueString()) {
		return ids
	}
	return append(ids, id.ValueString())
}

// idsDiffer is differs for a list of IDs whose order means nothing.
func idsDiffer(want, have types.List) bool {
	if want.IsNull() {
		return false
	}
	wanted, had := textsOf(want), textsOf(have)
	hasUnknown := want.IsUnknown() || len(wanted) < len(want.Elements())
	return hasUnknown || len(fluence.WithoutIDs(wanted, had...)) > 0 || len(fluence.WithoutIDs(had, wanted...)) > 0
}

// inPriorOrder returns the API's IDs, whose order is arbitrary, with those already known kept as and where they were.
func inPriorOrder(prior types.List, actual []string) types.List {
	kept := slices.DeleteFunc(textsOf(prior), func(id string) bool { return !fluence.HasID(actual, id) })
	return textList(append(kept, fluence.WithoutIDs(actual, kept...)...))
}

// inPriorSpelling returns the API's ID, as it was spelled before if it is the same. It is for IDs inside a list of
// blocks, where idValue would not do: the framework compares blocks by their position, which a refresh may change.
func inPriorSpelling(prior types.String, actual string) types.String {
	if isKnown(prior) && fluence.SameID(prior.ValueString(), actual) {
		return prior
	}
	return text(actual)
}

// valueAt returns the part of a raw value at a path, if it has one there.
func valueAt(root tftypes.Value, at *tftypes.AttributePath) (tftypes.Value, bool) {
	found, _, err := tftypes.WalkAttributePath(root, at)
	value, ok := found.(tftypes.Value)
	return value, ok && err == nil
}
