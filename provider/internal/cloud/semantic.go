package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// Some strings have several spellings, and the API returns its own. Their types tell the framework which are equal,
// so that a refresh keeps the user's spelling. The framework does not ask when it plans: keepEquivalent does that.
type (
	idValue        = semanticValue[sameID]
	cidrValue      = semanticValue[sameCIDR]
	publicKeyValue = semanticValue[sameKey]
)

// An equivalence says which spellings mean the same.
type equivalence interface{ same(a, b string) bool }

type (
	sameID    struct{}
	sameCIDR  struct{}
	sameKey   struct{}
	identical struct{}
)

func (sameID) same(a, b string) bool    { return fluence.SameID(a, b) }
func (sameCIDR) same(a, b string) bool  { return fluence.SameCIDR(a, b) }
func (sameKey) same(a, b string) bool   { return fluence.SameKey(a, b) }
func (identical) same(a, b string) bool { return a == b }

// differs reports whether the configuration asks, or may ask, for something else than state has.
// A value that it leaves out or empty asks for nothing.
func differs[E equivalence](want, have stringValue) bool {
	var e E
	return want.IsUnknown() || (isSet(want) && !e.same(want.ValueString(), have.ValueString()))
}

// keepEquivalent plans the value in state for an argument that asks for nothing else.
type keepEquivalent[E equivalence] struct{}

func (keepEquivalent[E]) Description(context.Context) string {
	return "Another spelling of the same value changes nothing."
}

func (m keepEquivalent[E]) MarkdownDescription(ctx context.Context) string { return m.Description(ctx) }

func (keepEquivalent[E]) PlanModifyString(
	_ context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse,
) {
	if isKnown(req.ConfigValue) && isKnown(req.StateValue) && !differs[E](req.ConfigValue, req.StateValue) {
		resp.PlanValue = req.StateValue
	}
}

type semanticValue[E equivalence] struct{ basetypes.StringValue }

var _ basetypes.StringValuableWithSemanticEquals = idValue{}

func idOf(s string) idValue { return idValue{text(s)} }

func (semanticValue[E]) Type(context.Context) attr.Type { return semanticType[E]{} }

func (v semanticValue[E]) Equal(other attr.Value) bool {
	o, ok := other.(semanticValue[E])
	return ok && v.StringValue.Equal(o.StringValue)
}

func (v semanticValue[E]) StringSemanticEquals(
	ctx context.Context, other basetypes.StringValuable,
) (bool, diag.Diagnostics) {
	var e E
	o, diags := other.ToStringValue(ctx)
	return e.same(v.ValueString(), o.ValueString()), diags
}

type semanticType[E equivalence] struct{ basetypes.StringType }

var _ basetypes.StringTypable = semanticType[sameID]{}

func (semanticType[E]) ValueType(context.Context) attr.Value { return semanticValue[E]{} }

func (semanticType[E]) Equal(other attr.Type) bool {
	_, ok := other.(semanticType[E])
	return ok
}

func (semanticType[E]) ValueFromString(
	_ context.Context, s basetypes.StringValue,
) (basetypes.StringValuable, diag.Diagnostics) {
	return semanticValue[E]{s}, nil
}

func (t semanticType[E]) ValueFromTerraform(ctx context.Context, raw tftypes.Value) (attr.Value, error) {
	value, err := t.StringType.ValueFromTerraform(ctx, raw)
	s, _ := value.(basetypes.StringValue)
	return semanticValue[E]{s}, err
}
