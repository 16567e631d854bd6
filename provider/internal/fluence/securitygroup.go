package fluence

import "context"

// MaxRules is the most rules that a security group may have.
const MaxRules = 50

// A SecurityGroup is a firewall that binds to interfaces.
type SecurityGroup struct {
	Object
	VPCID       string `json:"vpcId"`
	Ingress     Policy `json:"ingressRules"`
	Egress      Policy `json:"egressRules"`
	Attachments []struct {
		VMID        string `json:"vmId"`
		InterfaceID string `json:"interfaceId"`
	} `json:"attachments"`
}

// A SecurityGroupSpec is what can be set on a group.
type SecurityGroupSpec struct {
	Name            string
	Ingress, Egress Policy
	// KeepIngress leaves the ingress rules of an existing group as they are.
	KeepIngress bool
}

// SecurityGroups lists the account's groups.
func (c *Client) SecurityGroups(ctx context.Context) ([]SecurityGroup, error) {
	return c.securityGroups.list(ctx, nil)
}

// SecurityGroup reads a group as it is now.
func (c *Client) SecurityGroup(ctx context.Context, id string) (SecurityGroup, error) {
	return c.securityGroups.get(ctx, id)
}

// RecentSecurityGroup reads a group for a refresh.
func (c *Client) RecentSecurityGroup(ctx context.Context, id string) (SecurityGroup, error) {
	return c.securityGroups.recent(ctx, id)
}

// CreateSecurityGroup asks for a group and does not wait for it. What an absent or
// empty rule list means here is not specified, so follow it with ApplySecurityGroup.
func (c *Client) CreateSecurityGroup(ctx context.Context, vpcID string, spec SecurityGroupSpec) (SecurityGroup, error) {
	body := map[string]any{"vpcId": NormalID(vpcID), "name": spec.Name}
	for field, policy := range map[string]Policy{"ingressRules": spec.Ingress, "egressRules": spec.Egress} {
		if !policy.AllowAll {
			body[field] = policy.distinct()
		}
	}
	// The VPC may be parking.
	return c.securityGroups.create(ctx, spec.Name, body, inTransition)
}

// ApplySecurityGroup waits for a group, changes what differs from the spec, and waits until that is live.
func (c *Client) ApplySecurityGroup(ctx context.Context, id string, spec SecurityGroupSpec) (SecurityGroup, error) {
	group, err := c.securityGroups.awaitNew(ctx, id, nil)
	edits := spec.edits(group)
	if err != nil || len(edits) == 0 {
		return group, err
	}
	applied := func(g SecurityGroup) bool { return len(spec.edits(g)) == 0 }
	if err := c.securityGroups.patch(ctx, id, edits, applied); err != nil {
		return group, err
	}
	return c.securityGroups.awaitUsable(ctx, id, nil)
}

// SetIngress replaces a group's ingress rules, and waits until they are live.
func (c *Client) SetIngress(ctx context.Context, id string, ingress Policy) error {
	// The members of a group all set its rules. Taking turns, only the first has anything to change.
	unlock, err := c.locks.lock(ctx, "security group "+NormalID(id))
	if err != nil {
		return err
	}
	defer unlock()
	group, err := c.SecurityGroup(ctx, id)
	if err != nil {
		return err
	}
	_, err = c.ApplySecurityGroup(ctx, id, SecurityGroupSpec{Name: group.Name, Ingress: ingress, Egress: group.Egress})
	return err
}

func (spec SecurityGroupSpec) edits(group SecurityGroup) map[string]any {
	edits := map[string]any{}
	if group.Name != spec.Name {
		edits["name"] = spec.Name
	}
	if !spec.KeepIngress && !group.Ingress.Equal(spec.Ingress) {
		edits["ingressRules"] = spec.Ingress
	}
	if !group.Egress.Equal(spec.Egress) {
		edits["egressRules"] = spec.Egress
	}
	return edits
}

// ClearAndDeleteSecurityGroup removes a group whose ingress rules may name itself, or a group that names it.
// Fluence may refuse to delete a group that a rule names, so the rules go first.
func (c *Client) ClearAndDeleteSecurityGroup(ctx context.Context, id string) error {
	// A group that is gone or has failed cannot be edited, and the deletion reports any fault that matters.
	_ = c.SetIngress(ctx, id, Policy{})
	return c.DeleteSecurityGroup(ctx, id)
}

// DeleteSecurityGroup removes a group and waits until it is gone.
func (c *Client) DeleteSecurityGroup(ctx context.Context, id string) error {
	return c.securityGroups.remove(ctx, id)
}
