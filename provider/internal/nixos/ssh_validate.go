package nixos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// hostValidators check a resource's host argument.
func hostValidators() []validator.String {
	return []validator.String{sshTextRule{summary: "Invalid host", required: true, check: func(text string) error {
		_, err := remote.ParseAddress(text)
		return err
	}}}
}

// sshRule checks an optional setting. An empty one counts as unset, as module variables often default to "".
func sshRule(summary string, check func(string) error) []validator.String {
	return []validator.String{sshTextRule{summary: summary, check: check}}
}

// An sshTextRule leaves quoting the value to its check, which knows whether it may be a key.
type sshTextRule struct {
	summary  string
	required bool
	check    func(string) error
}

func (sshTextRule) Description(context.Context) string               { return "must be usable for SSH" }
func (r sshTextRule) MarkdownDescription(ctx context.Context) string { return r.Description(ctx) }

func (r sshTextRule) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	text := strings.TrimSpace(req.ConfigValue.ValueString())
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() || text == "" && !r.required {
		return
	}
	if err := r.check(text); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, r.summary, fmt.Sprintf("Cannot use %s: %v.", req.Path, err))
	}
}

type sshOptionsRule struct{}

func (sshOptionsRule) Description(context.Context) string               { return "must be options as for ssh -o" }
func (r sshOptionsRule) MarkdownDescription(ctx context.Context) string { return r.Description(ctx) }

func (sshOptionsRule) ValidateList(ctx context.Context, req validator.ListRequest, resp *validator.ListResponse) {
	if err := remote.CheckOptions(ctx, knownStrings(req.ConfigValue)); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid SSH option", fmt.Sprintf("Cannot use %s: %v.", req.Path, err))
	}
}

func checkKeyPath(path string) error {
	switch {
	case strings.Contains(path, "PRIVATE KEY"):
		return errors.New("it holds a key rather than the path of one, and would put that key in state. Give the path, or set ssh.private_key in the provider block")
	case remote.CheckHostKey(path) == nil:
		return errors.New("it holds a public key rather than the path of a private one")
	}
	return nil
}

func checkInlineKey(text string) error {
	err := remote.CheckPrivateKey([]byte(text))
	if err != nil && strings.ContainsAny(text[:1], "/~.") {
		return errors.New("it looks like a path. Use private_key_file for one")
	}
	return err
}

func checkHostKey(text string) error {
	err := remote.CheckHostKey(text)
	if err != nil && strings.ContainsAny(text[:1], "/~.") {
		return errors.New("it looks like a path. Read the key with file()")
	}
	return err
}

func checkJumpHost(text string) error {
	_, err := remote.ParseJumpHosts(text)
	return err
}
