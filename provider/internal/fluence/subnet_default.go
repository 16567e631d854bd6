package fluence

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// ErrNoDefaultSubnet means that the account has no default subnet in a cluster.
var ErrNoDefaultSubnet = errors.New("no default subnet")

// FindDefaultSubnet returns the subnet that a cluster's VMs join unless told otherwise.
func (c *Client) FindDefaultSubnet(ctx context.Context, clusterID string) (Subnet, error) {
	all, err := c.Subnets(ctx)
	if err != nil {
		return Subnet{}, err
	}
	i := slices.IndexFunc(all, func(s Subnet) bool { return s.IsDefault && SameID(s.ClusterID, clusterID) && !s.Status.Ending() })
	if i < 0 {
		return Subnet{}, fmt.Errorf("cluster %s has %w", clusterID, ErrNoDefaultSubnet)
	}
	return all[i], nil
}

// DefaultSubnet is FindDefaultSubnet for a caller that is about to use the subnet.
// Fluence may make it only with the cluster's first VM, so where there is none
// yet, a draft is made and discarded. Drafts are free.
func (c *Client) DefaultSubnet(ctx context.Context, clusterID string) (Subnet, error) {
	return remember(ctx, &c.defaults, NormalID(clusterID), func() (Subnet, error) {
		subnet, err := c.FindDefaultSubnet(ctx, clusterID)
		if errors.Is(err, ErrNoDefaultSubnet) {
			if err := c.probeDraft(ctx, clusterID); err != nil {
				return subnet, err
			}
			subnet, err = c.FindDefaultSubnet(ctx, clusterID)
		}
		if err != nil || subnet.Status.Usable() {
			return subnet, err
		}
		return c.AwaitSubnet(ctx, subnet.ID)
	})
}

// SubnetForGroup returns a subnet in which an interface can have the group: the default one, if it will do.
func (c *Client) SubnetForGroup(ctx context.Context, clusterID, groupID string) (Subnet, error) {
	subnet, err := c.DefaultSubnet(ctx, clusterID)
	if err != nil || groupID == "" {
		return subnet, err
	}
	group, err := c.SecurityGroup(ctx, groupID)
	if err != nil || SameID(group.VPCID, subnet.VPCID) {
		return subnet, err
	}
	others, err := c.subnetsOf(ctx, group.VPCID)
	if i := slices.IndexFunc(others, func(s Subnet) bool { return s.Status.Usable() }); i >= 0 {
		return others[i], nil
	}
	return subnet, err
}

func (c *Client) probeDraft(ctx context.Context, clusterID string) error {
	draft, err := c.CreateVM(ctx, VMSpec{Name: "default-subnet-probe", ClusterID: clusterID})
	if err != nil {
		return err
	}
	ctx, stop := Outlive(ctx, replayGrace)
	defer stop()
	return c.DeleteVM(ctx, draft.ID, draft.Created)
}

// SetDefaultSubnet moves the cluster's default flag to a subnet.
func (c *Client) SetDefaultSubnet(ctx context.Context, id string) error {
	defer c.defaults.forget()
	return c.do(ctx, request{
		method: http.MethodPost, path: join(c.subnets.path, id, "default"), busy: inTransition,
		done: c.subnets.check(id, func(s Subnet) bool { return s.IsDefault }),
	}, nil)
}
