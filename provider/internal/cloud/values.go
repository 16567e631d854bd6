package cloud

import (
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// text turns the API's "" into null.
func text(s string) types.String {
	if s == "" {
		return types.StringNull()
	}
	return types.StringValue(s)
}

// isSet reports whether a value is known and not empty.
func isSet(v types.String) bool { return v.ValueString() != "" }

// isGiven reports whether a value is set, or may be once it is known.
func isGiven(v types.String) bool { return v.IsUnknown() || isSet(v) }

func isKnown(v attr.Value) bool { return !v.IsNull() && !v.IsUnknown() }

func identical(a, b string) bool { return a == b }

// spelt returns the API's value, in the prior spelling where that means the same.
func spelt(prior types.String, actual string, same func(a, b string) bool) types.String {
	if isKnown(prior) && same(prior.ValueString(), actual) {
		return prior
	}
	return text(actual)
}

// differs reports whether the configuration asks, or may ask, for something else than state has.
// A value that it leaves out asks for nothing.
func differs(want, have types.String, same func(a, b string) bool) bool {
	return want.IsUnknown() || isSet(want) && !same(want.ValueString(), have.ValueString())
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

// with returns the IDs and one more, unless that is unset or among them.
func with(ids []string, id types.String) []string {
	if !isSet(id) || fluence.HasID(ids, id.ValueString()) {
		return ids
	}
	return append(ids, id.ValueString())
}

// without returns the IDs that others lacks.
func without(ids []string, others ...string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return fluence.HasID(others, id) })
}

// idsDiffer is differs for a list whose order means nothing.
func idsDiffer(want, have types.List) bool {
	if want.IsNull() {
		return false
	}
	wanted, had := textsOf(want), textsOf(have)
	return want.IsUnknown() || len(wanted) < len(want.Elements()) || len(without(wanted, had...))+len(without(had, wanted...)) > 0
}

// inPriorOrder returns the API's IDs, whose order is arbitrary, with those already known kept as and where they were.
func inPriorOrder(prior types.List, actual []string) types.List {
	known := textsOf(prior)
	kept := without(known, without(known, actual...)...)
	return textList(append(kept, without(actual, known...)...))
}
