package operator

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// typePrefix starts the name of each of the provider's types.
const typePrefix = "cloudless_"

// A claim is a way in which state has an object. Where there are several, the highest gives the object's address.
type claim int

const (
	// lookedUp is the claim of a data source for one object, which says that the object is somebody else's.
	lookedUp claim = iota + 1
	// madeByVM is the claim of a VM on the disk and the address that destroy deletes with it.
	madeByVM
	// ownResource is the claim of the object's own resource.
	ownResource
)

// A holder is the resource or data source through which a state has an object.
type holder struct {
	address string
	claim   claim
	// otherState is the file given with --other-state, and empty for the command's own state.
	otherState string
}

func (h holder) String() string {
	text := cmp.Or(h.address, "-")
	if h.claim == madeByVM {
		text = "part of " + text
	}
	if h.otherState != "" {
		text += " in " + h.otherState
	}
	return text
}

// holdings is what one or more states know of the account. Its maps are keyed by normal IDs.
type holdings struct {
	holders map[string]holder
	// used has every ID that a managed resource mentions, such as a VM's subnet and keys.
	used map[string]bool
	// billed has the address of each VM, disk and public IP that the command's own state manages.
	billed map[string]string
}

func readHoldings(cmd *cobra.Command, otherStates []string) (holdings, error) {
	h := holdings{holders: map[string]holder{}, used: map[string]bool{}, billed: map[string]string{}}
	resources, err := readState(cmd)
	if err != nil {
		return h, fmt.Errorf("%w\nTo see the bill without a state, use --state %s", err, os.DevNull)
	}
	if err := h.add(resources, ""); err != nil {
		return h, err
	}
	for _, file := range otherStates {
		text, err := os.ReadFile(file)
		if err != nil {
			return h, fmt.Errorf("cannot read --other-state: %w", err)
		}
		if resources, err = parseState(text); err == nil {
			err = h.add(resources, file)
		}
		if err != nil {
			return h, fmt.Errorf("%s: %w", file, err)
		}
	}
	return h, nil
}

// objectInState has the attributes by which a resource or data source names its object, and a VM its parts.
type objectInState struct {
	ID         string `json:"id"`
	BootDiskID string `json:"boot_disk_id"`
	PublicIPID string `json:"public_ip_id"`
}

// vmInState adds those that only the VM's resource has.
type vmInState struct {
	objectInState
	OwnedStorageIDs  []string `json:"owned_storage_ids"`
	OwnedPublicIPIDs []string `json:"owned_public_ip_ids"`
	BootDisk         struct {
		StorageID string `json:"storage_id"`
	} `json:"boot_disk"`
}

// owned returns the disks and addresses that destroy deletes with the VM. Until its first refresh, state from the
// existing provider has no lists, and the VM then counts as the maker of an inline boot disk and of its address.
func (vm vmInState) owned() []string {
	ids := slices.Concat(vm.OwnedStorageIDs, vm.OwnedPublicIPIDs)
	if vm.OwnedStorageIDs == nil && vm.BootDisk.StorageID == "" {
		ids = append(ids, vm.BootDiskID)
	}
	if vm.OwnedPublicIPIDs == nil {
		ids = append(ids, vm.PublicIPID)
	}
	return ids
}

var (
	objectKinds = []fluence.Kind{
		fluence.KindVM, fluence.KindStorage, fluence.KindPublicIP,
		fluence.KindSecurityGroup, fluence.KindSubnet, fluence.KindVPC, fluence.KindSSHKey,
	}
	// quotedID matches a JSON string that may be an ID, with or without hyphens.
	quotedID = regexp.MustCompile(`"([[:xdigit:]-]{32,36})"`)
)

func (h holdings) add(resources []stateResource, otherState string) error {
	for _, r := range resources {
		name, ours := strings.CutPrefix(r.Type, typePrefix)
		if !ours {
			continue
		}
		if r.Mode == tfjson.ManagedResourceMode {
			for _, match := range quotedID.FindAllSubmatch(r.Attributes, -1) {
				h.used[fluence.NormalID(string(match[1]))] = true
			}
		}
		if kind := fluence.Kind(name); slices.Contains(objectKinds, kind) {
			if err := h.addObject(r, kind, otherState); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h holdings) addObject(r stateResource, kind fluence.Kind, otherState string) error {
	var object vmInState
	if err := r.decode(&object); err != nil {
		return err
	}
	hold := func(by claim, ids ...string) {
		for _, id := range ids {
			if id = fluence.NormalID(id); h.holders[id].claim < by {
				h.holders[id] = holder{r.Address, by, otherState}
			}
		}
	}
	if r.Mode == tfjson.DataResourceMode {
		hold(lookedUp, object.ID, object.BootDiskID, object.PublicIPID)
		return nil
	}
	hold(ownResource, object.ID)
	if kind == fluence.KindVM {
		hold(madeByVM, object.owned()...)
	}
	// A public IP that is disabled has a word for its ID.
	if kind.Billed() && otherState == "" && fluence.IsID(object.ID) {
		h.billed[fluence.NormalID(object.ID)] = r.Address
	}
	return nil
}

func (h holdings) holderOf(id string) holder { return h.holders[fluence.NormalID(id)] }

// lacks reports whether an object is a stray: the user's to import, and in no state.
func (h holdings) lacks(item fluence.Item) bool {
	switch {
	case item.OfPlatform, h.holderOf(item.ID).claim != 0:
		return false
	case item.Kind == fluence.KindVM:
		// The plan after the import of a failed VM would rent a new one. Its disks and address are strays themselves.
		return item.Status != fluence.Failed
	}
	// A disk or address that a VM only names by ID goes on billing after a destroy. A key or a network does not.
	return item.Kind.Billed() || !h.used[fluence.NormalID(item.ID)]
}

// absentFrom returns the addresses of the billed resources whose objects are not among the items.
func (h holdings) absentFrom(items []fluence.Item) []string {
	present := map[string]bool{}
	for _, item := range items {
		present[fluence.NormalID(item.ID)] = true
	}
	var absent []string
	for id, address := range h.billed {
		if !present[id] {
			absent = append(absent, address)
		}
	}
	slices.Sort(absent)
	return absent
}
