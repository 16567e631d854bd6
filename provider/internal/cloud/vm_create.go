package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// cleanupGrace is how long the removal of a refused draft goes on after an interruption.
const cleanupGrace = 20 * time.Second

// A launch is one creation of a VM.
type launch struct {
	client *fluence.Client
	m      *vmModel
	// want holds the blocks as configured, where the model's have their defaults filled in.
	want []interfaceModel
	// save stores the model, and forget takes it out of state again.
	save, forget func()
}

func (r *vmResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m vmModel
	ctx, cancel := r.beginCreate(ctx, req, resp, &m)
	defer cancel()
	if resp.Diagnostics.HasError() {
		return
	}
	l := launch{
		client: r.client, m: &m,
		save:   func() { recordCreated(ctx, req, resp, &m) },
		forget: func() { resp.State.RemoveResource(ctx) },
	}
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("network_interface"), &l.want)...)
	err := l.run(ctx)
	if err == nil {
		err = r.observeRunning(ctx, &m, l.want, &resp.Diagnostics)
	}
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.claimInline(l.want)
	if m.BootDisk.inline() {
		// An error here would taint a running VM, and the next refresh reads the disk anyway.
		disk, _ := r.client.Storage(ctx, m.BootDiskID.ValueString())
		m.BootDisk.imageModel.observe(disk)
	}
	m.UserID = r.userID(ctx, m.UserID)
	l.save()
}

func (l launch) run(ctx context.Context) error {
	spec, err := l.spec(ctx)
	if err != nil {
		return err
	}
	reserved := slices.IndexFunc(spec.Interfaces, fluence.InterfaceSpec.Reserved)
	if reserved >= 0 {
		if err := l.client.AwaitFreePublicIP(ctx, spec.Interfaces[reserved].PublicIPID); err != nil {
			return err
		}
	}
	err = l.provision(ctx, spec)
	// Some sources say that a reserved address attaches only to a running VM.
	late := reserved >= 0 && !isSet(l.m.ID) && fluence.RefusesReservedAddress(err)
	if late {
		if spec.Interfaces, err = l.withoutPublic(ctx, spec.Interfaces, reserved); err == nil {
			err = l.provision(ctx, spec)
		}
	}
	if err != nil {
		return err
	}
	if _, err := l.client.AwaitVM(ctx, l.m.ID.ValueString()); err != nil || !late {
		return err
	}
	return l.attachReserved(ctx)
}

func (l launch) spec(ctx context.Context) (spec fluence.VMSpec, err error) {
	m, boot := l.m, l.m.BootDisk
	spec = fluence.VMSpec{
		Name: m.Name.ValueString(), ClusterID: m.ClusterID.ValueString(), ConfigurationID: m.ConfigurationID.ValueString(),
		CloudInit: m.CloudInit.ValueString(), SSHKeyIDs: textsOf(m.SSHKeyIDs), BootDisk: new(fluence.ExistingDisk(boot.StorageID.ValueString())),
	}
	if boot.inline() {
		spec.BootDisk = &fluence.DiskSpec{Kind: "new", Name: boot.Name.ValueString(), VolumeGB: boot.VolumeGB.ValueInt64()}
		if spec.BootDisk.Source, err = boot.bootSource(ctx, l.client); err != nil {
			return spec, err
		}
	}
	for _, id := range textsOf(m.DataDiskIDs) {
		spec.DataDisks = append(spec.DataDisks, fluence.ExistingDisk(id))
	}
	for i, block := range l.want {
		nic, err := interfaceSpec(ctx, l.client, spec.ClusterID, block)
		if err != nil {
			return spec, err
		}
		nic.Default = i == defaultBlock(l.want)
		spec.Interfaces = append(spec.Interfaces, nic)
	}
	return spec, nil
}

func interfaceSpec(ctx context.Context, client *fluence.Client, clusterID string, block interfaceModel) (fluence.InterfaceSpec, error) {
	nic := fluence.InterfaceSpec{
		Kind: block.Type.ValueString(), StaticIPs: block.staticIPs(), SubnetID: fluence.NormalID(block.SubnetID.ValueString()),
		PublicIPID: fluence.NormalID(block.PublicIPID.ValueString()), SecurityGroupID: fluence.NormalID(block.SecurityGroupID.ValueString()),
	}
	if block.ownsAddress() {
		nic.AddressType = "V4"
	}
	if nic.Kind == fluence.Private && nic.SubnetID == "" {
		subnet, err := client.DefaultSubnet(ctx, clusterID)
		nic.SubnetID = subnet.ID
		return nic, err
	}
	return nic, nil
}

// provision makes a draft, records it and starts it. A refusal leaves nothing behind.
func (l launch) provision(ctx context.Context, spec fluence.VMSpec) error {
	receipt, err := l.client.CreateVM(ctx, spec)
	if err != nil {
		return err
	}
	l.m.ID = text(receipt.ID)
	l.m.setOwned(receipt.Created)
	l.save()

	if l.m.BootDisk.inline() && l.m.BootDisk.Replicated.ValueBool() {
		err = l.replicateBootDisk(ctx, spec, receipt)
	}
	if err == nil {
		err = l.client.ProvisionVM(ctx, receipt.ID)
	}
	if !fluence.Refused(err) {
		return err
	}
	ctx, stop := fluence.Outlive(ctx, cleanupGrace)
	defer stop()
	if cleanupErr := l.client.DeleteVM(ctx, receipt.ID, l.m.owned()); cleanupErr != nil {
		return fmt.Errorf("%w\nThe draft stays in state, since removing it failed too: %w", err, cleanupErr)
	}
	l.m.ID = types.StringUnknown()
	l.forget()
	return err
}

// replicateBootDisk swaps the draft's boot disk, which cannot be replicated, for one that is.
func (l launch) replicateBootDisk(ctx context.Context, spec fluence.VMSpec, draft fluence.Receipt) error {
	disk, err := l.client.CreateStorage(ctx, fluence.StorageSpec{
		ClusterID: spec.ClusterID, Name: cmp.Or(spec.BootDisk.Name, spec.Name), StorageType: "NVME",
		VolumeGB: spec.BootDisk.VolumeGB, Replicated: true, Source: spec.BootDisk.Source,
	})
	if err != nil {
		return err
	}
	l.m.OwnedStorageIDs = textList(append(l.m.owned().StorageIDs, disk.ID))
	l.save()
	if _, err := l.client.AwaitStorage(ctx, disk.ID); err != nil {
		return err
	}
	if err := l.client.SetBootDisk(ctx, draft.ID, disk.ID); err != nil {
		return err
	}
	if err := l.client.DeleteResources(ctx, fluence.Resources{StorageIDs: draft.Created.StorageIDs}); err != nil {
		return err
	}
	l.m.OwnedStorageIDs = textList([]string{disk.ID})
	return nil
}

// withoutPublic returns the interfaces for a draft that gets its address later. A draft
// needs one, so a VM that is to be public only starts with a private one in its group's VPC.
func (l launch) withoutPublic(ctx context.Context, nics []fluence.InterfaceSpec, public int) ([]fluence.InterfaceSpec, error) {
	groupID, wasDefault := nics[public].SecurityGroupID, nics[public].Default
	if nics = slices.Delete(nics, public, public+1); len(nics) > 0 {
		nics[0].Default = nics[0].Default || wasDefault
		return nics, nil
	}
	subnet, err := l.client.SubnetForGroup(ctx, l.m.ClusterID.ValueString(), groupID)
	return []fluence.InterfaceSpec{{Kind: fluence.Private, Default: true, SubnetID: subnet.ID, SecurityGroupID: groupID}}, err
}

func (l launch) attachReserved(ctx context.Context) error {
	return l.client.ChangeVM(ctx, l.m.ID.ValueString(), func(vm fluence.VM) error {
		if err := (rewiring{client: l.client, vm: vm, want: l.want}).run(ctx); err != nil || len(l.want) > 1 {
			return err
		}
		err := l.client.RemoveInterfaces(ctx, vm.ID, func(nic fluence.Interface) bool { return nic.Kind == fluence.Private })
		if fluence.Refused(err) {
			// The stand-in interface does no harm: it has the same firewall and costs nothing.
			return nil
		}
		return err
	})
}
