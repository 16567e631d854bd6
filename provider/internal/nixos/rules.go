package nixos

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
)

// optionalRule takes an empty setting for an unset one, as module variables often default to "".
func optionalRule(summary string, check func(string) error) []validator.String {
	return []validator.String{textRule{summary: summary, check: check}}
}

// strictRule also checks an empty setting.
func strictRule(summary string, check func(string) error) []validator.String {
	return []validator.String{textRule{summary: summary, required: true, check: check}}
}

// parses turns a parser into a check.
func parses[T any](parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		_, err := parse(text)
		return err
	}
}

// A textRule leaves quoting the value to its check, which knows whether it may be a secret.
type textRule struct {
	summary  string
	required bool
	check    func(string) error
}

func (textRule) Description(context.Context) string               { return "must be well formed" }
func (r textRule) MarkdownDescription(ctx context.Context) string { return r.Description(ctx) }

func (r textRule) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	text := strings.TrimSpace(req.ConfigValue.ValueString())
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() || text == "" && !r.required {
		return
	}
	if err := r.check(text); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, r.summary, fmt.Sprintf("Cannot use %s: %v.", req.Path, err))
	}
}
