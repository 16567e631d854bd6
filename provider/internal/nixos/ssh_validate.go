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
	return strictRule("Invalid host", parses(remote.ParseAddress))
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
