package nixos

import (
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func TestValuesThatNixCannotHoldAreRefused(t *testing.T) {
	inList := func(value attr.Value) attr.Value {
		list := types.ListValueMust(value.Type(t.Context()), []attr.Value{value})
		return types.DynamicValue(types.MapValueMust(list.Type(t.Context()), map[string]attr.Value{"ids": list}))
	}
	for wanted, value := range map[string]attr.Value{
		`"ids": item 0: a Nix string cannot hold a NUL`: inList(types.StringValue("a\x00b")),
		"9223372036854775808 does not fit":              inList(types.NumberValue(big.NewFloat(1 << 63))),
		"+Inf does not fit":                             types.NumberValue(big.NewFloat(math.Inf(1))),
		"cannot hold a NUL": types.MapValueMust(types.BoolType, map[string]attr.Value{
			"\x00": types.BoolValue(true),
		}),
		"not known yet": inList(types.StringUnknown()),
	} {
		if _, err := encodeJSON(t.Context(), value); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%s gave %v, want %q", value, err, wanted)
		}
	}
}
