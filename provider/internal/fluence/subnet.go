package fluence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

// A Subnet is an address range in a VPC.
type Subnet struct {
	Object
	VPCID     string `json:"vpcId"`
	IPv4CIDR  string `json:"ipv4Cidr"`
	IPv6CIDR  string `json:"ipv6Cidr"`
	Egress    bool   `json:"egress"`
	IsDefault bool   `json:"isDefault"`
}

// A SubnetSpec describes a new subnet. With neither range, a free IPv4 one is chosen.
type SubnetSpec struct {
	Name     string `json:"name"`
	IPv4CIDR string `json:"ipv4Cidr,omitempty"`
	IPv6CIDR string `json:"ipv6Cidr,omitempty"`
	Egress   bool   `json:"egress"`
}

// NormalCIDR clears the host bits and spells the prefix canonically. It leaves other text alone.
func NormalCIDR(s string) string {
	if prefix, err := netip.ParsePrefix(s); err == nil {
		return prefix.Masked().String()
	}
	return s
}

// SameCIDR reports whether two spellings name one range.
func SameCIDR(a, b string) bool { return NormalCIDR(a) == NormalCIDR(b) }

// Subnets lists the account's subnets.
func (c *Client) Subnets(ctx context.Context) ([]Subnet, error) { return c.subnets.list(ctx, nil) }

// RecentSubnets lists the account's subnets for a refresh. Callers must not modify the result.
func (c *Client) RecentSubnets(ctx context.Context) ([]Subnet, error) {
	return c.subnets.listRecent(ctx)
}

// Subnet reads a subnet as it is now.
func (c *Client) Subnet(ctx context.Context, id string) (Subnet, error) {
	return c.subnets.get(ctx, id)
}

// RecentSubnet reads a subnet for a refresh.
func (c *Client) RecentSubnet(ctx context.Context, id string) (Subnet, error) {
	return c.subnets.recent(ctx, id)
}

// CreateSubnet asks for a subnet and does not wait for it. The call may take no
// idempotency key, so after a lost reply it looks for a subnet that was not there before.
func (c *Client) CreateSubnet(ctx context.Context, vpcID string, spec SubnetSpec) (Subnet, error) {
	vpcID = NormalID(vpcID)
	unlock, err := c.locks.lock(ctx, "subnets of "+vpcID)
	if err != nil {
		return Subnet{}, err
	}
	defer unlock()
	spec.IPv4CIDR = NormalCIDR(spec.IPv4CIDR)
	spec.IPv6CIDR = NormalCIDR(spec.IPv6CIDR)
	var subnet Subnet
	_, resumed, err := c.subnets.createOnce(ctx, spec.Name, []any{vpcID, spec}, func(e *entry) (_ Receipt, err error) {
		if e.resumed {
			subnet, err = c.findNewSubnet(ctx, vpcID, spec, e.Existing)
		} else {
			subnet, err = c.placeSubnet(ctx, vpcID, spec, e)
		}
		return Receipt{ID: subnet.ID}, err
	})
	return *cmp.Or(resumed, &subnet), err
}

// findNewSubnet returns the subnet that fits the spec and was not among the existing ones, or ErrGone.
func (c *Client) findNewSubnet(ctx context.Context, vpcID string, spec SubnetSpec, existing []string) (Subnet, error) {
	all, err := c.subnetsOf(ctx, vpcID)
	for _, s := range all {
		if !HasID(existing, s.ID) && spec.describes(s) {
			return s, nil
		}
	}
	return Subnet{}, cmp.Or(err, ErrGone)
}

// placeSubnet posts a subnet, in a free range if the spec has none.
func (c *Client) placeSubnet(ctx context.Context, vpcID string, spec SubnetSpec, e *entry) (Subnet, error) {
	before, err := c.subnetsOf(ctx, vpcID)
	if err != nil {
		return Subnet{}, err
	}
	for _, s := range before {
		e.Existing = append(e.Existing, s.ID)
	}
	if spec.IPv4CIDR != "" || spec.IPv6CIDR != "" {
		return c.postSubnet(ctx, vpcID, spec, before, e)
	}
	// The range that Fluence reserves is not published, so each private block gets a try.
	err = errors.New("no free IPv4 range was found: set one")
	for _, block := range [][2]byte{{10, 200}, {172, 20}, {192, 168}} {
		if spec.IPv4CIDR = freeRange(block, before); spec.IPv4CIDR != "" {
			var subnet Subnet
			subnet, err = c.postSubnet(ctx, vpcID, spec, before, e)
			if !mentions(err, "reserved_default_subnet_cidr_conflict") {
				return subnet, err
			}
		}
	}
	return Subnet{}, err
}

func (c *Client) subnetsOf(ctx context.Context, vpcID string) ([]Subnet, error) {
	found, err := c.subnets.list(ctx, url.Values{"vpcId": {vpcID}})
	// A subnet of another VPC must never pass for one that we made, whatever the API does with the filter.
	return slices.DeleteFunc(found, func(s Subnet) bool { return !SameID(s.VPCID, vpcID) }), err
}

func (c *Client) postSubnet(
	ctx context.Context, vpcID string, spec SubnetSpec, before []Subnet, e *entry,
) (Subnet, error) {
	var subnet Subnet
	r := request{
		method: http.MethodPost, path: join(c.vpcs.path, vpcID, "subnets"), body: spec, creates: true,
		entry: e,
	}
	// A conflict is a parking VPC, unless the range is plainly taken.
	r.busy = func(refusal *Error) bool {
		return inTransition(refusal) && !overlaps(spec.IPv4CIDR, before) && !overlaps(spec.IPv6CIDR, before)
	}
	r.done = func(ctx context.Context) (bool, error) {
		var err error
		subnet, err = c.findNewSubnet(ctx, vpcID, spec, e.Existing)
		return err == nil, IgnoreGone(err)
	}
	err := c.do(ctx, r, &subnet)
	// One version of the API refuses an idempotency key here and a later one takes it, so it is sent only on demand.
	if demandsKey(err) {
		r.keyed = true
		err = c.do(ctx, r, &subnet)
	}
	return subnet, err
}

func (spec SubnetSpec) describes(s Subnet) bool {
	fits := func(want, have string) bool { return want == "" || SameCIDR(want, have) }
	return s.Name == spec.Name && fits(spec.IPv4CIDR, s.IPv4CIDR) && fits(spec.IPv6CIDR, s.IPv6CIDR)
}

// freeRange returns the first /24 in a /16 block that no subnet overlaps, or "".
func freeRange(block [2]byte, taken []Subnet) string {
	for third := range 256 {
		if cidr := fmt.Sprintf("%d.%d.%d.0/24", block[0], block[1], third); !overlaps(cidr, taken) {
			return cidr
		}
	}
	return ""
}

func overlaps(cidr string, subnets []Subnet) bool {
	// An invalid prefix, such as an absent one, overlaps nothing.
	prefix, _ := netip.ParsePrefix(cidr)
	return slices.ContainsFunc(subnets, func(s Subnet) bool {
		v4, _ := netip.ParsePrefix(s.IPv4CIDR)
		v6, _ := netip.ParsePrefix(s.IPv6CIDR)
		return !s.Status.Ending() && (prefix.Overlaps(v4) || prefix.Overlaps(v6))
	})
}

// AwaitSubnet waits until a subnet is usable.
func (c *Client) AwaitSubnet(ctx context.Context, id string) (Subnet, error) {
	return c.subnets.awaitNew(ctx, id, nil)
}

// UpdateSubnet sets a subnet's name and, unless egress is nil, its access to the internet.
func (c *Client) UpdateSubnet(ctx context.Context, id, name string, egress *bool) error {
	body := map[string]any{"name": name}
	if egress != nil {
		body["egress"] = *egress
	}
	applied := func(s Subnet) bool { return s.Name == name && (egress == nil || s.Egress == *egress) }
	return c.subnets.patch(ctx, id, body, applied)
}

// DeleteSubnet removes a subnet and waits until it is gone.
func (c *Client) DeleteSubnet(ctx context.Context, id string) error {
	return c.subnets.remove(ctx, id)
}
