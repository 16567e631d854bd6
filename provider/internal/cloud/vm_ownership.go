package cloud

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// ownedAfter returns what the VM owns once a configuration is applied. A disk or address
// that it names by ID belongs to someone else from then on, and one that it
// describes inline becomes the VM's only when the user says so.
func ownedAfter(config, state vmModel) fluence.Resources {
	owned := state.owned()
	adopt := func(ids []string, id types.String) []string {
		if config.AdoptInline.ValueBool() {
			return with(ids, id)
		}
		return ids
	}
	if config.BootDisk.inline() {
		owned.StorageIDs = adopt(owned.StorageIDs, state.BootDiskID)
	} else if config.BootDisk != nil {
		owned.StorageIDs = without(owned.StorageIDs, config.BootDisk.StorageID.ValueString())
	}
	if i := publicBlock(config.Interfaces); i >= 0 {
		owned.PublicIPIDs = without(owned.PublicIPIDs, config.Interfaces[i].PublicIPID.ValueString())
		if j := publicBlock(state.Interfaces); j >= 0 && config.Interfaces[i].ownsAddress() && isSet(state.Interfaces[j].AddressType) {
			owned.PublicIPIDs = adopt(owned.PublicIPIDs, state.Interfaces[j].PublicIPID)
		}
	}
	return owned
}

// claimInline counts a new VM's inline boot disk and address as its own, in case
// Fluence made them at provisioning, too late for the draft's receipt.
func (m *vmModel) claimInline(configured []interfaceModel) {
	owned := m.owned()
	if m.BootDisk.inline() {
		owned.StorageIDs = with(owned.StorageIDs, m.BootDiskID)
	}
	if slices.ContainsFunc(configured, interfaceModel.ownsAddress) {
		owned.PublicIPIDs = with(owned.PublicIPIDs, m.PublicIPID)
	}
	m.setOwned(owned)
}

// borrowedKey holds, in the private state of a plan, the disk and address that a new VM names by ID.
// Terraform hands that to both halves of a replacement, and it is all that the old VM's
// Delete learns of the configuration.
const borrowedKey = "borrowed"

func noteBorrowed(ctx context.Context, private privateState, config vmModel, diags *diag.Diagnostics) {
	var ids []string
	if config.BootDisk != nil {
		ids = with(ids, config.BootDisk.StorageID)
	}
	for _, block := range config.Interfaces {
		ids = with(ids, block.PublicIPID)
	}
	note(ctx, private, borrowedKey, strings.Join(ids, " "), diags)
}

// spareBorrowed leaves out what the VM's successor is going to use.
func spareBorrowed(ctx context.Context, private privateState, owned fluence.Resources) fluence.Resources {
	borrowed := strings.Fields(noted(ctx, private, borrowedKey))
	return fluence.Resources{StorageIDs: without(owned.StorageIDs, borrowed...), PublicIPIDs: without(owned.PublicIPIDs, borrowed...)}
}

// warnOfKept names the boot disk and address that will outlive a VM because nothing shows that it made them.
func warnOfKept(m vmModel, diags *diag.Diagnostics) {
	owned := m.owned()
	var kept []string
	if m.BootDisk != nil && !m.BootDisk.VolumeGB.IsNull() && isSet(m.BootDiskID) && !fluence.HasID(owned.StorageIDs, m.BootDiskID.ValueString()) {
		kept = append(kept, "the boot disk "+m.BootDiskID.ValueString())
	}
	for _, nic := range m.Interfaces {
		if isSet(nic.AddressType) && isSet(nic.PublicIPID) && !fluence.HasID(owned.PublicIPIDs, nic.PublicIPID.ValueString()) {
			kept = append(kept, "the public IP "+nic.PublicIPID.ValueString())
		}
	}
	if len(kept) > 0 {
		diags.AddWarning("Destroying VM "+m.Name.ValueString()+" keeps "+strings.Join(kept, " and "),
			"This provider did not create them, so it does not delete them, and they are billed until something does. "+
				"If they have no resource of their own, apply adopt_inline = true on the VM before it is destroyed, or delete them in the Fluence console afterwards.")
	}
}

// remaining returns those of the resources that still exist.
func remaining(ctx context.Context, client *fluence.Client, r fluence.Resources) (left fluence.Resources, err error) {
	keep := func(ids *[]string, id string, readErr error) {
		if !errors.Is(readErr, fluence.ErrGone) {
			*ids, err = append(*ids, id), cmp.Or(err, readErr)
		}
	}
	for _, id := range r.StorageIDs {
		_, err := client.RecentStorage(ctx, id)
		keep(&left.StorageIDs, id, err)
	}
	for _, id := range r.PublicIPIDs {
		_, err := client.RecentPublicIP(ctx, id)
		keep(&left.PublicIPIDs, id, err)
	}
	return left, err
}
