package cloud

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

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
		if config.AdoptInline.ValueBool() && isSet(id) && !fluence.HasID(ids, id.ValueString()) {
			return append(ids, id.ValueString())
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

// draftingTime is how soon after a draft the existing provider has given it its address.
const draftingTime = 3 * time.Second

// madeTogether reports whether an address was made on a VM's draft, which state from the
// existing provider does not say. A reserved one was ready before the VM was made, or was
// made after it launched. Should this guess wrong, ownedAfter corrects it in the first plan.
func madeTogether(vm fluence.VM, ip fluence.PublicIP) bool {
	// A missing time is the zero one, which fails the comparisons.
	at := func(s string) time.Time {
		t, _ := time.Parse(time.RFC3339Nano, s)
		return t
	}
	drafted, made := at(vm.CreatedAt), at(ip.CreatedAt)
	return !made.Before(drafted) && made.Sub(drafted) < draftingTime &&
		made.Before(at(vm.ReadySince)) && at(ip.ReadySince).After(drafted)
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
