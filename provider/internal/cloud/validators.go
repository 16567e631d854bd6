package cloud

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// A rule validates a string. Null and unknown values pass.
type rule func(string) error

var _ validator.String = rule(nil)

func (rule) Description(context.Context) string               { return "value must be well formed" }
func (r rule) MarkdownDescription(ctx context.Context) string { return r.Description(ctx) }

func (r rule) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}
	if err := r(req.ConfigValue.ValueString()); err != nil {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid "+req.Path.String(), sentence(err))
	}
}

// required returns the validators of an attribute that must follow the rule.
func (r rule) required() []validator.String { return []validator.String{r} }

// optional also lets "" through, which configurations use to leave an attribute unset.
func (r rule) optional() []validator.String {
	return rule(func(s string) error {
		if s == "" {
			return nil
		}
		return r(s)
	}).required()
}

// each returns the validators of a list whose elements must follow the rule.
func (r rule) each() []validator.List {
	return []validator.List{listvalidator.NoNullValues(), listvalidator.ValueStringsAre(r)}
}

// must makes a rule from a test and the words that finish "… must be".
func must(description string, ok func(string) bool) rule {
	return func(s string) error {
		if ok(s) {
			return nil
		}
		if len(s) > 80 || strings.Contains(s, "PRIVATE KEY") {
			return fmt.Errorf("the value must be %s", description)
		}
		return fmt.Errorf("the value must be %s, but is %q", description, s)
	}
}

func cidrRule(example string, family func(netip.Addr) bool) rule {
	return must(example, func(s string) bool {
		prefix, err := netip.ParsePrefix(s)
		return err == nil && family(prefix.Addr())
	})
}

var (
	idRule = must("an ID, which is a UUID of 8-4-4-4-12 hex digits", fluence.IsID)

	nameRule = must("1 to 25 lower-case letters, digits or hyphens, with no hyphen first or last",
		regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,23}[a-z0-9])?$`).MatchString)

	anyCIDRRule  = cidrRule("a CIDR, such as 192.0.2.0/24, 192.0.2.7/32 or 2001:db8::/32", netip.Addr.IsValid)
	ipv4CIDRRule = cidrRule("an IPv4 CIDR, such as 10.10.0.0/24", netip.Addr.Is4)
	ipv6CIDRRule = cidrRule("an IPv6 CIDR, such as fd00:10::/64", netip.Addr.Is6)

	addressRule = must("an IP address without a prefix length", func(s string) bool {
		addr, err := netip.ParseAddr(s)
		return err == nil && addr.Zone() == ""
	})

	portsRule = must(`"all", one port from 0 to 65535, or a range "low-high" with low <= high`, func(s string) bool {
		_, err := fluence.ParsePorts(s)
		return err == nil
	})

	publicKeyRule rule = func(s string) error {
		_, _, err := fluence.ParsePublicKey(s)
		return err
	}

	cloudInitRule rule = func(s string) error {
		if len(s) > fluence.MaxCloudInitBytes {
			return fmt.Errorf("user data must be at most 16 KiB (%d bytes), but has %d bytes",
				fluence.MaxCloudInitBytes, len(s))
		}
		return nil
	}
)

// sizeValidators accepts a disk size in GB from the given minimum up to what the API can carry.
func sizeValidators(minimum int64) []validator.Int64 {
	return []validator.Int64{int64validator.AtLeast(minimum), int64validator.AtMost(math.MaxUint32)}
}
