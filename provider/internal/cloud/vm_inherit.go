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
	drafted, made := parseTime(cmp.Or(vm.CreatedAt, m.CreatedAt.ValueString())), parseTime(ip.CreatedAt)
	if made.Before(drafted) {
		return nil
	}
	// Without a type the block would count as naming a reserved address, and be given a new one.
	block.AddressType = orElse(block.AddressType, text("V4"))
	// The API need not say since when an object is ready.
	readyAfter := func(o fluence.Object, t time.Time) bool {
		return o.ReadySince == "" || parseTime(o.ReadySince).After(t)
	}
	if made.Sub(drafted) < draftingTime && readyAfter(vm.Object, made) && readyAfter(ip.Object, drafted) {
		m.OwnedPublicIPIDs = textList([]string{ip.ID})
	}
	return nil
}

func parseTime(s string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, s)
	return t
}
