package cloud

import (
	"cmp"
	"context"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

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
