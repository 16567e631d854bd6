package cloud

import (
	"context"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// A rewiring brings the interfaces of a running VM in line with its blocks. It works from
// what the VM has now, so it also finishes an earlier attempt. Run it within ChangeVM.
type rewiring struct {
	client *fluence.Client
	vm     fluence.VM
	// want is the configuration's blocks, a public one with its address's ID filled in.
	want []interfaceModel
	// had is the blocks in state. Only what they name is ever removed.
	had []interfaceModel
}

func (w rewiring) run(ctx context.Context) error {
	nics, err := w.client.Interfaces(ctx, w.vm.ID)
	if err != nil {
		return err
	}
	pairs := pair(w.want, describeInterfaces(nics))
	var wantsDefault string
	// Private interfaces go first, since a public one's group must be in their VPC.
	for _, kind := range []string{fluence.Private, fluence.Public} {
		for i, block := range w.want {
			if !block.is(kind) {
				continue
			}
			var nic fluence.Interface
			if pairs[i] >= 0 {
				nic = nics[pairs[i]]
			}
			if nic, err = w.connect(ctx, block, nic); err != nil {
				return err
			}
			if err := w.bind(ctx, block, nic); err != nil {
				return err
			}
			if block.Default.ValueBool() {
				wantsDefault = nic.ID
			}
		}
	}
	if err := w.setDefault(ctx, wantsDefault); err != nil {
		return err
	}
	return w.client.RemoveInterfaces(ctx, w.vm.ID, func(nic fluence.Interface) bool {
		j := slices.IndexFunc(nics, func(old fluence.Interface) bool { return old.ID == nic.ID })
		_, ours := w.before(nic)
		return ours && !slices.Contains(pairs, j)
	})
}

// before returns the block that state has for an interface.
func (w rewiring) before(nic fluence.Interface) (interfaceModel, bool) {
	for _, block := range w.had {
		if fluence.SameID(block.ID.ValueString(), nic.ID) {
			return block, true
		}
	}
	return interfaceModel{}, false
}

// connect returns an interface on the block's subnet or address, given the one that stands for it, if any.
func (w rewiring) connect(ctx context.Context, block interfaceModel, nic fluence.Interface) (fluence.Interface, error) {
	switch {
	case nic.ID == "":
	case differs(block.PublicIPID, text(nic.PublicIPID), fluence.SameID):
		if err := w.client.DropInterface(ctx, w.vm.ID, nic); err != nil {
			return nic, err
		}
	case differs(block.SubnetID, text(nic.SubnetID), fluence.SameID):
		// The old group may not be in the new subnet's VPC.
		if before, _ := w.before(nic); isSet(before.SecurityGroupID) && !fluence.SameID(block.SecurityGroupID.ValueString(), nic.SecurityGroupID) {
			if err := w.client.BindSecurityGroup(ctx, w.vm.ID, nic.ID, ""); err != nil {
				return nic, err
			}
			nic.SecurityGroupID = ""
		}
		return nic, w.client.MoveInterface(ctx, w.vm.ID, nic.ID, block.SubnetID.ValueString())
	default:
		return nic, nil
	}
	spec, err := interfaceSpec(ctx, w.client, w.vm.ClusterID, block)
	if err != nil {
		return nic, err
	}
	return w.client.AddInterface(ctx, w.vm.ID, spec)
}

func (w rewiring) bind(ctx context.Context, block interfaceModel, nic fluence.Interface) error {
	group := block.SecurityGroupID.ValueString()
	before, _ := w.before(nic)
	if fluence.SameID(group, nic.SecurityGroupID) || group == "" && !isSet(before.SecurityGroupID) {
		return nil
	}
	return w.client.BindSecurityGroup(ctx, w.vm.ID, nic.ID, group)
}

func (w rewiring) setDefault(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	nics, err := w.client.Interfaces(ctx, w.vm.ID)
	if nic, _ := interfaceWithID(nics, id); err != nil || nic.Default {
		return err
	}
	err = w.client.SetDefaultInterface(ctx, w.vm.ID, id)
	if fluence.Refused(err) && publicInterface(nics).Default {
		// Fluence itself gave the role to the address when it was attached.
		return nil
	}
	return err
}
