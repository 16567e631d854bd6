package cloud

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// Fluence goes on billing a VM's disks and address after the VM has ended, and does not say which of them the VM made.
// State therefore lists what a VM owns, and destroy deletes exactly that.

// owned returns what destroy must delete with the VM.
func (m *vmModel) owned() fluence.Resources {
	owned := fluence.Resources{StorageIDs: textsOf(m.OwnedStorageIDs), PublicIPIDs: textsOf(m.OwnedPublicIPIDs)}
	// State from the existing provider has no list, but there an inline boot disk was always made by the VM.
	if m.OwnedStorageIDs.IsNull() && m.BootDisk.inline() && isSet(m.BootDiskID) {
		owned.StorageIDs = []string{m.BootDiskID.ValueString()}
	}
	return owned
}

func (m *vmModel) setOwned(owned fluence.Resources) {
	m.OwnedStorageIDs = textList(owned.StorageIDs)
	m.OwnedPublicIPIDs = textList(owned.PublicIPIDs)
}

// ownedAfter returns what the VM owns once a configuration is applied. A disk or address
// that it names by ID belongs to someone else from then on, and one that it
// describes inline becomes the VM's only when the user says so.
func ownedAfter(config, state vmModel) fluence.Resources {
	owned := state.owned()
	adopt := func(ids []string, id types.String) []string {
		if config.AdoptInline.ValueBool() {
			return withID(ids, id)
		}
		return ids
	}
	if config.BootDisk.inline() {
		owned.StorageIDs = adopt(owned.StorageIDs, state.BootDiskID)
	} else if config.BootDisk != nil {
		owned.StorageIDs = fluence.WithoutIDs(owned.StorageIDs, config.BootDisk.StorageID.ValueString())
	}
	if i := publicBlock(config.Interfaces); i >= 0 {
		owned.PublicIPIDs = fluence.WithoutIDs(owned.PublicIPIDs, config.Interfaces[i].PublicIPID.ValueString())
		j := publicBlock(state.Interfaces)
		if j >= 0 && config.Interfaces[i].ownsAddress() && isSet(state.Interfaces[j].AddressType) {
			owned.PublicIPIDs = adopt(owned.PublicIPIDs, state.Interfaces[j].PublicIPID)
		}
	}
	return owned
}

// claimInline counts a new VM's inline boot disk and address as its own, in case
// Fluence made them at provisioning, too late for the draft's receipt.
func (m *vmModel) claimInline(makesAddress bool) {
	owned := m.owned()
	if m.BootDisk.inline() {
		owned.StorageIDs = withID(owned.StorageIDs, m.BootDiskID)
	}
	if makesAddress {
		owned.PublicIPIDs = withID(owned.PublicIPIDs, m.PublicIPID)
	}
	m.setOwned(owned)
}

// borrowed returns the disk and the address that a configuration names by ID.
func (m *vmModel) borrowed() []string {
	var ids []string
	if m.BootDisk != nil {
		ids = withID(ids, m.BootDisk.StorageID)
	}
	for _, block := range m.Interfaces {
		ids = withID(ids, block.PublicIPID)
	}
	return ids
}

// warnOfKept names the boot disk and address that will outlive a VM because nothing shows that it made them.
func warnOfKept(m vmModel, diags *diag.Diagnostics) {
	owned := m.owned()
	var kept []string
	describesDisk := m.BootDisk != nil && !m.BootDisk.VolumeGB.IsNull()
	if describesDisk && isSet(m.BootDiskID) && !fluence.HasID(owned.StorageIDs, m.BootDiskID.ValueString()) {
		kept = append(kept, "the boot disk "+m.BootDiskID.ValueString())
	}
	for _, nic := range m.Interfaces {
		describesAddress := isSet(nic.AddressType) && isSet(nic.PublicIPID)
		if describesAddress && !fluence.HasID(owned.PublicIPIDs, nic.PublicIPID.ValueString()) {
			kept = append(kept, "the public IP "+nic.PublicIPID.ValueString())
		}
	}
	if len(kept) > 0 {
		diags.AddWarning("Destroying VM "+m.Name.ValueString()+" keeps "+strings.Join(kept, " and "),
			"If you have imported them as resources of their own, there is nothing to do. Otherwise they stay "+
				"billed whenever the VM is destroyed, since state does not show that it created them: apply "+
				"adopt_inline = true on the VM first, or delete them in the Fluence console afterwards.")
	}
}

// draftingTime is how soon after a draft the existing provider has given it its address.
const draftingTime = 3 * time.Second

// inheritAddress works out whether a VM made its address, which state from the existing provider
// does not say. A reserved one was ready before the VM was made, or was made after it launched.
// Should this guess wrong, ownedAfter corrects it in the first plan. vm is empty if it is gone.
func (m *vmModel) inheritAddress(ctx context.Context, client *fluence.Client, vm fluence.VM) error {
	i := publicBlock(m.Interfaces)
	if !m.OwnedPublicIPIDs.IsNull() || m.BootDisk == nil || i < 0 {
		return nil
	}
	block := &m.Interfaces[i]
	id := cmp.Or(block.PublicIPID.ValueString(), m.PublicIPID.ValueString())
	if id == "" {
		return nil
	}
	ip, err := client.RecentPublicIP(ctx, id)
	if err != nil {
		return fluence.IgnoreGone(err)
	}
	drafted, draftedErr := time.Parse(time.RFC3339, cmp.Or(vm.CreatedAt, m.CreatedAt.ValueString()))
	made, madeErr := time.Parse(time.RFC3339, ip.CreatedAt)
	timesKnown := draftedErr == nil && madeErr == nil
	if timesKnown && made.Before(drafted) {
		return nil
	}
	// Without a type the block would count as naming a reserved address, and be given a new one.
	block.AddressType = orElse(block.AddressType, text("V4"))
	// Destroy deletes what the VM owns, so any doubt means that it does not own the address.
	madeWithVM := timesKnown && made.Sub(drafted) < draftingTime
	if madeWithVM && readyAfter(vm.Object, made) && readyAfter(ip.Object, drafted) {
		m.OwnedPublicIPIDs = textList([]string{ip.ID})
	}
	return nil
}

// readyAfter reports whether an object became ready after t. The API need not say when, which counts as yes.
func readyAfter(o fluence.Object, t time.Time) bool {
	ready, err := time.Parse(time.RFC3339, o.ReadySince)
	return o.ReadySince == "" || (err == nil && ready.After(t))
}
