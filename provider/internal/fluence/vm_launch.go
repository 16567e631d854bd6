package fluence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// cleanupGrace is how long the removal of a draft goes on after a cancellation.
const cleanupGrace = 20 * time.Second

// A Launch describes a new VM. If it has interfaces, exactly one is the default.
type Launch struct {
	VMSpec
	// ReplicateBootDisk asks for two copies of a new boot disk.
	ReplicateBootDisk bool
	// EnforceDefault is as in a Network.
	EnforceDefault bool
	// Record is told what exists, each time that changes and before any wait, so that the caller never loses
	// track of what is billed. An empty receipt means that nothing is left.
	Record func(Receipt)
}

// LaunchVM makes a draft, which is a VM that is described but neither runs nor costs anything,
// provisions it and waits until the VM runs. If Fluence refuses, nothing is left behind.
// After any other error, the last receipt that was recorded names what exists.
func (c *Client) LaunchVM(ctx context.Context, l Launch) error {
	var err error
	if l.Interfaces, err = c.completeInterfaces(ctx, l.ClusterID, l.Interfaces); err != nil {
		return err
	}
	if i := slices.IndexFunc(l.Interfaces, InterfaceSpec.reserved); i >= 0 {
		return c.launchWithReservedAddress(ctx, l, i)
	}
	_, err = c.launch(ctx, l)
	return err
}

// completeInterfaces spells out what the specs leave open, as a draft needs it.
func (c *Client) completeInterfaces(
	ctx context.Context, clusterID string, specs []InterfaceSpec,
) ([]InterfaceSpec, error) {
	specs = slices.Clone(specs)
	for i := range specs {
		spec := &specs[i]
		spec.SubnetID = NormalID(spec.SubnetID)
		spec.PublicIPID = NormalID(spec.PublicIPID)
		spec.SecurityGroupID = NormalID(spec.SecurityGroupID)
		switch {
		case spec.needsAddress():
			spec.AddressType = "V4"
		case spec.Kind == Private && spec.SubnetID == "":
			subnet, err := c.DefaultSubnet(ctx, clusterID)
			if err != nil {
				return nil, err
			}
			spec.SubnetID = subnet.ID
		}
	}
	return specs, nil
}

// launch takes a VM from draft to running. The ID is empty if nothing is left of it.
func (c *Client) launch(ctx context.Context, l Launch) (vmID string, err error) {
	receipt, resumed, err := c.createDraft(ctx, l.VMSpec)
	if err != nil {
		return "", err
	}
	l.Record(receipt)

	// A killed run may have got further than the draft.
	vm := *cmp.Or(resumed, &VM{Object: Object{Status: Draft}})
	if l.ReplicateBootDisk {
		err = c.replicateBootDisk(ctx, l, &receipt, vm.BootDiskID)
	}
	if err == nil && vm.Status == Draft {
		err = c.provision(ctx, receipt.ID)
	}
	if err == nil {
		_, err = c.AwaitVM(ctx, receipt.ID)
		return receipt.ID, err
	}
	if !Refused(err) {
		return receipt.ID, err
	}

	ctx, stop := withGrace(ctx, cleanupGrace)
	defer stop()
	if cleanupErr := c.DeleteVM(ctx, receipt.ID, receipt.Created); cleanupErr != nil {
		return receipt.ID, fmt.Errorf("%w\nThe draft stays in state, since removing it failed too: %w", err, cleanupErr)
	}
	l.Record(Receipt{})
	return "", err
}

// replicateBootDisk swaps a draft's own boot disk, which cannot be replicated, for one that is.
func (c *Client) replicateBootDisk(ctx context.Context, l Launch, receipt *Receipt, currentDiskID string) error {
	disk, err := c.CreateStorage(ctx, StorageSpec{
		ClusterID: l.ClusterID, Name: cmp.Or(l.BootDisk.Name, l.Name), StorageType: "NVME",
		VolumeGB: l.BootDisk.VolumeGB, Replicated: true, Source: l.BootDisk.Source,
	})
	if err != nil {
		return err
	}
	replaced := Resources{StorageIDs: receipt.Created.StorageIDs}
	receipt.Created.StorageIDs = append(slices.Clone(replaced.StorageIDs), disk.ID)
	l.Record(*receipt)

	if _, err := c.AwaitStorage(ctx, disk.ID); err != nil {
		return err
	}
	if !SameID(currentDiskID, disk.ID) {
		if err := c.setBootDisk(ctx, receipt.ID, disk.ID); err != nil {
			return err
		}
	}
	if err := c.DeleteResources(ctx, replaced); err != nil {
		return err
	}
	receipt.Created.StorageIDs = []string{disk.ID}
	l.Record(*receipt)
	return nil
}

// launchWithReservedAddress launches a VM whose interface at the given index names an existing public IP.
// Fluence's sources disagree on whether a draft can have one, so after a refusal it is attached to the running VM.
func (c *Client) launchWithReservedAddress(ctx context.Context, l Launch, public int) error {
	// A VM that a killed run made may hold the address already, so that run's way is taken again without waiting.
	if c.canResumeWithoutPublic(ctx, l, public) {
		return c.launchThenAttach(ctx, l, public)
	}
	if !c.vms.canResume(l.normal()) {
		address := l.Interfaces[public].PublicIPID
		if err := c.DiscardAbandonedDrafts(ctx, address); err != nil {
			return err
		}
		if err := c.awaitFreePublicIP(ctx, address); err != nil {
			return err
		}
	}
	vmID, err := c.launch(ctx, l)
	if vmID != "" || !refusesReservedAddress(err) {
		return err
	}
	// A refusal that followed an outage has left a note, but no run will send that request again.
	dropOwnNotes(ctx, func(e *entry) bool { return !e.resumed && !e.delivered })
	return c.launchThenAttach(ctx, l, public)
}

// canResumeWithoutPublic reports whether a killed run was in launchThenAttach.
func (c *Client) canResumeWithoutPublic(ctx context.Context, l Launch, public int) bool {
	// Working out that run's request takes calls of the API, which an ordinary launch is spared.
	if !slices.ContainsFunc(c.AbandonedNotes(), func(note Note) bool { return note.Name == l.Name }) {
		return false
	}
	var err error
	l.Interfaces, err = c.withoutPublic(ctx, l, public)
	return err == nil && c.vms.canResume(l.normal())
}

// launchThenAttach launches a VM without its public interface, and then adds that.
func (c *Client) launchThenAttach(ctx context.Context, l Launch, public int) (err error) {
	network := Network{Interfaces: l.Interfaces, EnforceDefault: l.EnforceDefault}
	if l.Interfaces, err = c.withoutPublic(ctx, l, public); err != nil {
		return err
	}
	vmID, err := c.launch(ctx, l)
	if err != nil {
		return err
	}
	return c.ChangeVM(ctx, vmID, func(vm VM) error {
		if err := c.rewire(ctx, vm, network); err != nil || len(network.Interfaces) > 1 {
			return err
		}
		err := c.RemoveInterfaces(ctx, vm.ID, func(nic Interface) bool { return nic.Kind == Private })
		if Refused(err) {
			// The interface that withoutPublic added does no harm: it has the same firewall and costs nothing.
			return nil
		}
		return err
	})
}

// refusesReservedAddress reports whether a draft's refusal may be caused by its existing public IP.
// No code is specified for that, so any refusal counts that does not name another cause.
func refusesReservedAddress(err error) bool {
	e, ok := errors.AsType[*Error](err)
	if !ok || !Refused(err) || unauthorised(err) {
		return false
	}
	return e.Mentions("publicIp") || !e.Mentions("account", "provision", "disk", "diskInUse", "insufficient_balance")
}

// withoutPublic returns the interfaces for a draft that gets its address later. A draft
// needs one, so a VM that is to be public only starts with a private one in its group's VPC.
func (c *Client) withoutPublic(ctx context.Context, l Launch, public int) ([]InterfaceSpec, error) {
	removed := l.Interfaces[public]
	if others := slices.Delete(slices.Clone(l.Interfaces), public, public+1); len(others) > 0 {
		others[0].Default = others[0].Default || removed.Default
		return others, nil
	}
	subnet, err := c.subnetForGroup(ctx, l.ClusterID, removed.SecurityGroupID)
	temporary := InterfaceSpec{
		Kind: Private, Default: true, SubnetID: subnet.ID,
		SecurityGroupID: removed.SecurityGroupID,
	}
	return []InterfaceSpec{temporary}, err
}
