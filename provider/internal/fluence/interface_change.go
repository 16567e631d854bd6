package fluence

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
)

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
		return Interface{}, cmp.Or(err, fmt.Errorf("VM %s accepted a new %s interface, but does not list it", vmID, spec.Kind))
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

// DropInterface removes an interface to make room for another, at the cost of a restart if it stays listed until one.
func (c *Client) DropInterface(ctx context.Context, vmID string, nic Interface) error {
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
			err = c.SetDefaultInterface(ctx, vmID, all[i].ID)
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

// MoveInterface puts a private interface in another subnet.
func (c *Client) MoveInterface(ctx context.Context, vmID, id, subnetID string) error {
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
	bound, err := c.anyInterface(vmID, func(i Interface) bool { return SameID(i.ID, id) && SameID(i.SecurityGroupID, groupID) })(ctx)
	if !bound {
		return err
	}
	return c.BindSecurityGroup(ctx, vmID, id, "")
}

// SetDefaultInterface gives an interface the default route. The API need not allow that on a running VM.
func (c *Client) SetDefaultInterface(ctx context.Context, vmID, id string) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodPost, path: join(c.vms.path, vmID, "interfaces", id, "default"),
		busy: func(e *Error) bool { return e.Status == http.StatusNotAcceptable },
		done: c.anyInterface(vmID, func(i Interface) bool { return SameID(i.ID, id) && i.Default }),
	})
}

func (c *Client) patchInterface(ctx context.Context, vmID, id string, body map[string]any, done func(Interface) bool) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodPatch, path: join(c.vms.path, vmID, "interfaces", id), body: body,
		done: c.anyInterface(vmID, func(i Interface) bool { return SameID(i.ID, id) && done(i) }),
	})
}

func (c *Client) anyInterface(vmID string, test func(Interface) bool) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) {
		found, err := c.Interfaces(ctx, vmID)
		return slices.ContainsFunc(found, test), err
	}
}
