package cloud

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// maxCandidates bounds the list in an error.
const maxCandidates = 50

var regionRule = must(`a country's two-letter code, such as "DE"`,
	regexp.MustCompile(`^\s*[A-Za-z]{2}\s*$`).MatchString)

// sameText compares as people type: an ID in any spelling, and other text without case or outer spaces.
func sameText(given, actual string) bool { return fluence.SameID(strings.TrimSpace(given), actual) }

// unset reports whether an argument filters nothing.
func unset(argument attr.Value) bool {
	text, isText := argument.(types.String)
	return argument.IsNull() || (isText && text.ValueString() == "")
}

// passes reports whether a value fits an optional argument.
func passes(argument, actual attr.Value) bool {
	if unset(argument) || argument.Equal(actual) {
		return true
	}
	text, isText := argument.(types.String)
	return isText && sameText(text.ValueString(), actual.(types.String).ValueString())
}

// passesAny is passes for a list of alternatives.
func passesAny(alternatives []string, actual string) bool {
	return len(alternatives) == 0 || slices.ContainsFunc(alternatives, func(given string) bool {
		return sameText(given, actual)
	})
}

// readOne stores the one candidate that fits every argument, or else lists the candidates in an error.
// An argument keeps its spelling, since a plan that defers the read has already shown it.
func readOne[T fmt.Stringer](
	ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse, noun string, candidates []T,
) {
	var config types.Object
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	if resp.Diagnostics.HasError() {
		return
	}
	arguments, attrTypes := config.Attributes(), config.AttributeTypes(ctx)
	maps.DeleteFunc(arguments, func(_ string, argument attr.Value) bool { return unset(argument) })

	var found []T
	var result map[string]attr.Value
	for _, candidate := range candidates {
		object, diags := types.ObjectValueFrom(ctx, attrTypes, candidate)
		resp.Diagnostics.Append(diags...)
		if diags.HasError() {
			return
		}
		if values := object.Attributes(); passesAll(arguments, values) {
			found = append(found, candidate)
			result = values
		}
	}

	switch {
	case len(found) == 1:
		maps.Copy(result, arguments)
		resp.Diagnostics.Append(resp.State.Set(ctx, types.ObjectValueMust(attrTypes, result))...)
	case len(found) > 1:
		resp.Diagnostics.AddError("More than one "+noun+" matches",
			fmt.Sprintf("%d match%s. Add an argument that tells them apart:\n%s",
				len(found), describeArguments(arguments), describeCandidates(found)))
	case len(candidates) == 0:
		resp.Diagnostics.AddError("No "+noun+" matches", fmt.Sprintf("Fluence lists no %s at all for this API key.", noun))
	default:
		resp.Diagnostics.AddError("No "+noun+" matches",
			fmt.Sprintf("None matches%s. Choose one of these:\n%s",
				describeArguments(arguments), describeCandidates(candidates)))
	}
}

func passesAll(arguments, values map[string]attr.Value) bool {
	for name, argument := range arguments {
		if !passes(argument, values[name]) {
			return false
		}
	}
	return true
}

func describeArguments(arguments map[string]attr.Value) string {
	var terms []string
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		terms = append(terms, fmt.Sprintf(" %s = %s", name, arguments[name]))
	}
	return strings.Join(terms, " and")
}

func describeCandidates[T fmt.Stringer](candidates []T) string {
	var lines strings.Builder
	for _, candidate := range candidates[:min(len(candidates), maxCandidates)] {
		fmt.Fprintf(&lines, "\n  - %s", candidate)
	}
	if more := len(candidates) - maxCandidates; more > 0 {
		fmt.Fprintf(&lines, "\n  and %d more", more)
	}
	return lines.String()
}

// resultList is the attribute in which a data source returns its objects.
func resultList(description string, attributes map[string]schema.Attribute) schema.Attribute {
	return schema.ListNestedAttribute{
		MarkdownDescription: description,
		Computed:            true,
		NestedObject:        schema.NestedAttributeObject{Attributes: attributes},
	}
}

// modelsOf converts a list from the API. The result is never nil, so that an empty list is not stored as null.
func modelsOf[T, M any](items []T, convert func(T) M) []M {
	models := make([]M, len(items))
	for i, item := range items {
		models[i] = convert(item)
	}
	return models
}

// These four make the attributes that a data source only returns.

func computedString(description string) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Computed: true}
}

func computedInt64(description string) schema.Attribute {
	return schema.Int64Attribute{MarkdownDescription: description, Computed: true}
}

func computedBool(description string) schema.Attribute {
	return schema.BoolAttribute{MarkdownDescription: description, Computed: true}
}

func computedStrings(description string) schema.Attribute {
	return schema.ListAttribute{MarkdownDescription: description, Computed: true, ElementType: types.StringType}
}
