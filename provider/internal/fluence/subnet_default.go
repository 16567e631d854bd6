package fluence

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// Fluence's sources disagree on whether a cluster has one default subnet or each VPC has its own.
// The functions here work either way.

var (
	// ErrNoDefaultSubnet means that the account has no default subnet in a cluster.
	ErrNoDefaultSubnet = errors.New("no default subnet")
	// ErrSeveralDefaultSubnets means that nothing shows which of a cluster's default subnets a VM would join.
	ErrSeveralDefaultSubnets = errors.New("several default subnets")
)

// defaultSubnets lists the subnets of a cluster that have the default flag.
func (c *Client) defaultSubnets(ctx context.Context, clusterID string) ([]Subnet, error) {
	all, err := c.Subnets(ctx)
	return slices.DeleteFunc(all, func(s Subnet) bool {
		return !s.IsDefault || !SameID(s.ClusterID, clusterID) || s.Status.Ending()
	}), err
}

// FindDefaultSubnet returns any of a cluster's default subnets, and changes nothing. That is enough for a price.
func (c *Client) FindDefaultSubnet(ctx context.Context, clusterID string) (Subnet, error) {
	found, err := c.defaultSubnets(ctx, clusterID)
	if err != nil {
		return Subnet{}, err
	}
	if len(found) == 0 {
		return Subnet{}, fmt.Errorf("cluster %s has %w", clusterID, ErrNoDefaultSubnet)
	}
	return found[0], nil
}

// DefaultSubnet returns the subnet that a cluster's VMs join unless told otherwise, once it is usable.
func (c *Client) DefaultSubnet(ctx context.Context, clusterID string) (Subnet, error) {
	return remember(ctx, &c.defaults, NormalID(clusterID), func() (Subnet, error) {
		found, err := c.defaultSubnets(ctx, clusterID)
		// A probe that a killed run left behind is finished too, which discards its draft.
		if err == nil && (len(found) != 1 || c.vms.canResume(probeSpec(clusterID))) {
			found, err = c.probeDefaultSubnets(ctx, clusterID)
		}
		switch {
		case err != nil:
			return Subnet{}, err
		case len(found) == 0:
			return Subnet{}, fmt.Errorf("cluster %s has %w", clusterID, ErrNoDefaultSubnet)
		case len(found) > 1:
			return Subnet{}, fmt.Errorf("cluster %s has %w, each in its own VPC", clusterID, ErrSeveralDefaultSubnets)
		case found[0].Status.Usable():
			return found[0], nil
		}
		return c.AwaitSubnet(ctx, found[0].ID)
	})
}

func probeSpec(clusterID string) VMSpec {
	return VMSpec{Name: "default-subnet-probe", ClusterID: clusterID}.normal()
}

// probeDefaultSubnets makes and discards a draft without interfaces, which is free. That makes Fluence create
// a default subnet where there is none yet, and shows which it chooses where there are several.
// If the draft shows no choice, the result has all the cluster's default subnets.
func (c *Client) probeDefaultSubnets(ctx context.Context, clusterID string) ([]Subnet, error) {
	draft, _, err := c.createDraft(ctx, probeSpec(clusterID))
	if err != nil {
		return nil, fmt.Errorf("making a draft to learn the cluster's default subnet: %w", err)
	}
	nics, readErr := c.Interfaces(ctx, draft.ID)
	if Refused(readErr) {
		// A draft need not list its interfaces.
		readErr = nil
	}
	cleanup, stop := withGrace(ctx, cleanupGrace)
	defer stop()
	if err := errors.Join(readErr, c.DeleteVM(cleanup, draft.ID, draft.Created)); err != nil {
		return nil, err
	}

	found, err := c.defaultSubnets(ctx, clusterID)
	for _, subnet := range found {
		if slices.ContainsFunc(nics, func(nic Interface) bool { return SameID(nic.SubnetID, subnet.ID) }) {
			return []Subnet{subnet}, nil
		}
	}
	return found, err
}

// subnetForGroup returns a subnet in which an interface can have the group: the default one, if it will do.
func (c *Client) subnetForGroup(ctx context.Context, clusterID, groupID string) (Subnet, error) {
	subnet, err := c.DefaultSubnet(ctx, clusterID)
	ambiguous := errors.Is(err, ErrSeveralDefaultSubnets)
	if groupID == "" || (err != nil && !ambiguous) {
		return subnet, err
	}
	group, groupErr := c.SecurityGroup(ctx, groupID)
	if groupErr != nil || SameID(group.VPCID, subnet.VPCID) {
		return subnet, groupErr
	}
	others, listErr := c.subnetsOf(ctx, group.VPCID)
	if i := slices.IndexFunc(others, func(s Subnet) bool { return s.Status.Usable() }); i >= 0 {
		return others[i], nil
	}
	return subnet, errors.Join(err, listErr)
}

// DisplacedDefaultSubnet returns the ID of the subnet that may lose the default flag if the given one gets it,
// or "": the default of the same VPC, else the cluster's only one.
func (c *Client) DisplacedDefaultSubnet(ctx context.Context, by Subnet) (string, error) {
	found, err := c.defaultSubnets(ctx, by.ClusterID)
	found = slices.DeleteFunc(found, func(s Subnet) bool { return SameID(s.ID, by.ID) })
	if i := slices.IndexFunc(found, func(s Subnet) bool { return SameID(s.VPCID, by.VPCID) }); i >= 0 {
		return found[i].ID, nil
	}
	if len(found) == 1 {
		return found[0].ID, nil
	}
	return "", err
}

// SetDefaultSubnet moves the default flag to a subnet.
func (c *Client) SetDefaultSubnet(ctx context.Context, id string) error {
	defer c.defaults.forget()
	return c.do(ctx, request{
		method: http.MethodPost, path: join(c.subnets.path, id, "default"), busy: inTransition,
		done: c.subnets.check(id, func(s Subnet) bool { return s.IsDefault }),
	}, nil)
}

// RestoreDefaultSubnet gives the default flag back from a subnet to the one that it displaced.
// If another subnet has the flag in the displaced one's VPC, it keeps it.
func (c *Client) RestoreDefaultSubnet(ctx context.Context, fromID, toID string) error {
	to, err := c.Subnet(ctx, toID)
	if err != nil {
		return err
	}
	found, err := c.defaultSubnets(ctx, to.ClusterID)
	hasFlag := slices.ContainsFunc(found, func(s Subnet) bool { return SameID(s.ID, fromID) })
	vpcHasDefault := slices.ContainsFunc(found, func(s Subnet) bool {
		return SameID(s.VPCID, to.VPCID) && !SameID(s.ID, fromID)
	})
	if !hasFlag || vpcHasDefault {
		return err
	}
	return c.SetDefaultSubnet(ctx, toID)
}
