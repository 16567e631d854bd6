package fluence

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// The kinds of interface.
const (
	Private = "private"
	Public  = "public"
)

// addressTimeout covers a first boot that stalls while it installs the guest agent.
const addressTimeout = 8 * time.Minute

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

// An InterfaceSpec describes an interface that a VM should have. A private one without a subnet joins the
// default subnet, and a public one without an address gets one that the VM owns.
type InterfaceSpec struct {
	Kind            string   `json:"kind"`
	Default         bool     `json:"default"`
	SubnetID        string   `json:"subnetId,omitempty"`
	PublicIPID      string   `json:"publicIpId,omitempty"`
	AddressType     string   `json:"addressType,omitempty"`
	SecurityGroupID string   `json:"securityGroupId,omitempty"`
	StaticIPs       []string `json:"staticIps,omitempty"`
}

// reserved reports whether the spec names an existing public IP.
func (s InterfaceSpec) reserved() bool { return s.PublicIPID != "" }

// needsAddress reports whether the spec asks for a public IP that the VM owns.
func (s InterfaceSpec) needsAddress() bool { return s.Kind == Public && !s.reserved() }

// PublicInterface returns the public one of a VM's interfaces, or the zero value.
func PublicInterface(nics []Interface) Interface {
	if i := slices.IndexFunc(nics, func(nic Interface) bool { return nic.Kind == Public }); i >= 0 {
		return nics[i]
	}
	return Interface{}
}

// InterfaceWithID finds an interface in a list.
func InterfaceWithID(nics []Interface, id string) (Interface, bool) {
	if i := slices.IndexFunc(nics, func(nic Interface) bool { return SameID(nic.ID, id) }); i >= 0 {
		return nics[i], true
	}
	return Interface{}, false
}

// MatchInterfaces finds, for each wanted interface, the index of the existing one that stands for it, or -1.
// Interfaces are known by what they connect to, so their order means nothing.
func MatchInterfaces(want []InterfaceSpec, have []Interface) []int {
	matches := slices.Repeat([]int{-1}, len(want))
	// Each rule, from the surest to the loosest, pairs what those before it left over.
	for _, fits := range []func(w InterfaceSpec, h Interface) bool{
		func(w InterfaceSpec, _ Interface) bool { return w.Kind == Public },
		func(w InterfaceSpec, h Interface) bool { return w.SubnetID != "" && SameID(w.SubnetID, h.SubnetID) },
		func(w InterfaceSpec, h Interface) bool { return w.SubnetID == "" && h.Default },
		func(w InterfaceSpec, _ Interface) bool { return w.SubnetID == "" },
		// The default private interface cannot be removed, so it moves to the new subnet.
		func(w InterfaceSpec, h Interface) bool { return w.Default && h.Default },
	} {
		for i, w := range want {
			for j, h := range have {
				bothFree := matches[i] < 0 && !slices.Contains(matches, j)
				if bothFree && w.Kind == h.Kind && fits(w, h) {
					matches[i] = j
				}
			}
		}
	}
	return matches
}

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
		showsNone := refusedInStatus(err) || (err == nil && len(found) == 0)
		if vm.Status != Launched && showsNone {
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
	timeout := addressTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	lacksAddress := func(i Interface) bool { return i.Kind == Private && len(i.AssignedIPs) == 0 }
	complete, err = poll(ctx, timeout, func() (bool, error) {
		found, err = c.Interfaces(ctx, vmID)
		return err == nil && !slices.ContainsFunc(found, lacksAddress), err
	})
	return found, complete, err
}

// VMOfInterface returns the ID of the VM that has an interface, or ErrGone.
func (c *Client) VMOfInterface(ctx context.Context, id string) (string, error) {
	for reads := 0; ; reads++ {
		if vmID, ok := c.interfaceOwners.Load(NormalID(id)); ok {
			return vmID.(string), nil
		}
		if reads == absenceReads {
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

// The changes below are for a running VM. Call them within ChangeVM.

// AddInterface joins a VM to the spec's subnet or gives it the spec's existing public IP.
// The API takes no other setting with that.
func (c *Client) AddInterface(ctx context.Context, vmID string, spec InterfaceSpec) (Interface, error) {
	target := map[string]string{"subnet": NormalID(spec.SubnetID)}
	added := func(i Interface) bool { return i.Kind == Private && SameID(i.SubnetID, spec.SubnetID) }
	if spec.Kind == Public {
		target = map[string]string{"publicIp": NormalID(spec.PublicIPID)}
		added = func(i Interface) bool { return SameID(i.PublicIPID, spec.PublicIPID) }
	}
	err := c.editVM(ctx, vmID, request{
		method: http.MethodPost, path: join(c.vms.path, vmID, "interfaces"),
		body: map[string]any{"kind": map[string]any{spec.Kind: target}}, done: c.anyInterface(vmID, added),
	})
	if err != nil {
		return Interface{}, err
	}
	var found []Interface
	ok, err := poll(ctx, visibilityLag, func() (bool, error) {
		found, err = c.Interfaces(ctx, vmID)
		return slices.ContainsFunc(found, added), err
	})
	if !ok {
		unlisted := fmt.Errorf("VM %s accepted a new %s interface, but does not list it", vmID, spec.Kind)
		return Interface{}, cmp.Or(err, unlisted)
	}
	return found[slices.IndexFunc(found, added)], nil
}

// RemoveInterfaces takes the chosen interfaces from a VM. Their addresses stay attached until its restart.
func (c *Client) RemoveInterfaces(ctx context.Context, vmID string, chosen func(Interface) bool) error {
	nics, err := c.Interfaces(ctx, vmID)
	for _, nic := range nics {
		if err == nil && chosen(nic) {
			err = c.removeInterface(ctx, vmID, nic)
		}
	}
	return err
}

// dropInterface removes an interface to make room for another, at the cost of a restart if it stays listed until one.
func (c *Client) dropInterface(ctx context.Context, vmID string, nic Interface) error {
	if err := c.removeInterface(ctx, vmID, nic); err != nil {
		return err
	}
	listed, err := c.anyInterface(vmID, func(i Interface) bool { return i.ID == nic.ID })(ctx)
	if listed {
		return c.restartNow(ctx, vmID)
	}
	return err
}

// removeInterface first offers the default role to another interface, if this one has it.
func (c *Client) removeInterface(ctx context.Context, vmID string, nic Interface) error {
	if nic.Default {
		all, err := c.Interfaces(ctx, vmID)
		if i := slices.IndexFunc(all, func(i Interface) bool { return i.ID != nic.ID }); i >= 0 {
			err = c.setDefaultInterface(ctx, vmID, all[i].ID)
		}
		// Fluence may not let the role move, and yet let the interface go.
		if err != nil && !Refused(err) {
			return err
		}
	}
	present := c.anyInterface(vmID, func(i Interface) bool { return i.ID == nic.ID })
	return c.editVM(ctx, vmID, request{
		method: http.MethodDelete, path: join(c.vms.path, vmID, "interfaces", nic.ID),
		busy: func(e *Error) bool { return inTransition(e) && !nic.Default },
		done: func(ctx context.Context) (bool, error) {
			there, err := present(ctx)
			return !there && err == nil, err
		},
	})
}

// moveInterface puts a private interface in another subnet.
func (c *Client) moveInterface(ctx context.Context, vmID, id, subnetID string) error {
	return c.patchInterface(ctx, vmID, id, map[string]any{"subnet": NormalID(subnetID)},
		func(i Interface) bool { return SameID(i.SubnetID, subnetID) })
}

// BindSecurityGroup sets an interface's group. An empty ID clears it.
func (c *Client) BindSecurityGroup(ctx context.Context, vmID, id, groupID string) error {
	body := map[string]any{"securityGroupId": nil}
	if groupID != "" {
		body["securityGroupId"] = NormalID(groupID)
	}
	return c.patchInterface(ctx, vmID, id, body, func(i Interface) bool { return SameID(i.SecurityGroupID, groupID) })
}

// UnbindSecurityGroup clears an interface's group if it is the given one.
func (c *Client) UnbindSecurityGroup(ctx context.Context, vmID, id, groupID string) error {
	hasGroup := func(i Interface) bool { return SameID(i.ID, id) && SameID(i.SecurityGroupID, groupID) }
	bound, err := c.anyInterface(vmID, hasGroup)(ctx)
	if !bound {
		return err
	}
	return c.BindSecurityGroup(ctx, vmID, id, "")
}

// setDefaultInterface gives an interface the default route. The API need not allow that on a running VM.
func (c *Client) setDefaultInterface(ctx context.Context, vmID, id string) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodPost, path: join(c.vms.path, vmID, "interfaces", id, "default"),
		busy: func(e *Error) bool { return e.Status == http.StatusNotAcceptable },
		done: c.anyInterface(vmID, func(i Interface) bool { return SameID(i.ID, id) && i.Default }),
	})
}

func (c *Client) patchInterface(
	ctx context.Context, vmID, id string, body map[string]any, done func(Interface) bool,
) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodPatch, path: join(c.vms.path, vmID, "interfaces", id), body: body,
		done: c.anyInterface(vmID, func(i Interface) bool { return SameID(i.ID, id) && done(i) }),
	})
}

// anyInterface returns a check of whether one of a VM's interfaces passes the test.
func (c *Client) anyInterface(vmID string, test func(Interface) bool) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) {
		found, err := c.Interfaces(ctx, vmID)
		return slices.ContainsFunc(found, test), err
	}
}
