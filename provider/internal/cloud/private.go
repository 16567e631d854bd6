package cloud

import (
	"context"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// importedKey marks an object whose state was read from the API and not yet written from a configuration.
const importedKey = "imported"

// privateState is the framework's type of that name, which cannot be imported. Its values are JSON.
type privateState interface {
	GetKey(context.Context, string) ([]byte, diag.Diagnostics)
	SetKey(context.Context, string, []byte) diag.Diagnostics
}

func marked(ctx context.Context, private privateState, key string) bool {
	value, _ := private.GetKey(ctx, key)
	return len(value) > 0
}

func mark(ctx context.Context, private privateState, key string, on bool, diags *diag.Diagnostics) {
	var value []byte
	if on {
		value = []byte("true")
	}
	diags.Append(private.SetKey(ctx, key, value)...)
}

// noted returns what note stored, or "".
func noted(ctx context.Context, private privateState, key string) string {
	value, _ := private.GetKey(ctx, key)
	ids, _ := strconv.Unquote(string(value))
	return ids
}

// note stores one or more IDs, or a fingerprint.
func note(ctx context.Context, private privateState, key, ids string, diags *diag.Diagnostics) {
	diags.Append(private.SetKey(ctx, key, []byte(strconv.Quote(ids)))...)
}
