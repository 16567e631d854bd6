package fluence

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// The kinds of interface.
const (
	Private = "private"
	Public  = "public"
)

// addressPatience covers a first boot that stalls while it installs the guest agent.
const addressPatience = 8 * time.Minute

// An Interface is a network card of a VM.
type Interface struct {
	ID              string   `json:"id"`
	Kind            string   `json:"kind"`
	Default         bool     `json:"default"`
	SubnetID        string   `json:"subnetId"`
	PublicIPID      string   `json:"publicIpId"`
	SecurityGroupID string   `json:"securityGroupId"`
	StaticIPs       []string `json:"desiredIps"`
	AssignedIPs     []string `json:"assignedIps"`
}

// An InterfaceSpec describes an interface of a draft.
type InterfaceSpec struct {
	Kind            string   `json:"kind"`
	Default         bool     `json:"default"`
	SubnetID        string   `json:"subnetId,omitempty"`
	PublicIPID      string   `json:"publicIpId,omitempty"`
	AddressType     string   `json:"addressType,omitempty"`
	SecurityGroupID string   `json:"securityGroupId,omitempty"`
	StaticIPs       []string `json:"staticIps,omitempty"`
}

// Reserved reports whether the spec names an existing public IP.
func (s InterfaceSpec) Reserved() bool { return s.PublicIPID != "" }

// Interfaces lists a VM's interfaces as they are now: private ones first, the default first among them.
func (c *Client) Interfaces(ctx context.Context, vmID string) ([]Interface, error) {
	found, err := items[Interface](ctx, c, join(c.vms.path, vmID, "interfaces"), nil)
	rank := func(i Interface) string { return fmt.Sprint(i.Kind != Private, !i.Default, i.ID) }
	slices.SortFunc(found, func(a, b Interface) int { return cmp.Compare(rank(a), rank(b)) })
	return found, err
}

// RecentInterfaces lists a VM's interfaces for a refresh. Callers must not modify the result.
// A list that lacks an interface which the VM names is read again. The error may be ErrInterfacesHidden.
func (c *Client) RecentInterfaces(ctx context.Context, vm VM) ([]Interface, error) {
	return remember(ctx, &c.recent, "interfaces of "+vm.ID, func() ([]Interface, error) {
		found, err := c.Interfaces(ctx, vm.ID)
		if err == nil && len(found) < len(vm.InterfaceIDs) {
			found, err = c.Interfaces(ctx, vm.ID)
		}
		if vm.Status != Launched && (untimely(err) || err == nil && len(found) == 0) {
			return nil, ErrInterfacesHidden
		}
		return found, err
	})
}

// RecentInterface finds one of a VM's interfaces for a refresh, or returns ErrGone after a second look.
func (c *Client) RecentInterface(ctx context.Context, vmID string, chosen func(Interface) bool) (Interface, error) {
	vm, err := c.RecentVM(ctx, vmID)
	if err != nil {
		return Interface{}, err
	}
	nics, err := c.RecentInterfaces(ctx, vm)
	if err == nil && !slices.ContainsFunc(nics, chosen) {
		nics, err = c.Interfaces(ctx, vmID)
	}
	if i := slices.IndexFunc(nics, chosen); i >= 0 {
		return nics[i], nil
	}
	return Interface{}, cmp.Or(err, fmt.Errorf("the interface of VM %s %w", vmID, ErrGone))
}

// AwaitAddresses lists a VM's interfaces once every private one has an address. That
// may depend on an agent in the guest, so in the end it returns without, and false.
func (c *Client) AwaitAddresses(ctx context.Context, vmID string) (found []Interface, complete bool, err error) {
	patience := addressPatience
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	complete, err = poll(ctx, patience, func() (bool, error) {
		found, err = c.Interfaces(ctx, vmID)
		return err == nil && !slices.ContainsFunc(found, func(i Interface) bool { return i.Kind == Private && len(i.AssignedIPs) == 0 }), err
	})
	return found, complete, err
}

// VMOfInterface returns the ID of the VM that has an interface, or ErrGone.
func (c *Client) VMOfInterface(ctx context.Context, id string) (string, error) {
	for looks := 0; ; looks++ {
		if vmID, ok := c.interfaceOwners.Load(NormalID(id)); ok {
			return vmID.(string), nil
		}
		if looks == absenceLooks {
			return "", fmt.Errorf("network interface %s %w", id, ErrGone)
		}
		if _, err := c.VMs(ctx); err != nil {
			return "", err
		}
	}
}

func (c *Client) noteInterfaces(vm VM) {
	for _, id := range vm.InterfaceIDs {
		c.interfaceOwners.Store(NormalID(id), vm.ID)
	}
}
