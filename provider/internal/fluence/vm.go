package fluence

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"
)

// MaxCloudInitBytes is the size limit of user data.
const MaxCloudInitBytes = 16384

// A VM is a virtual machine, or the draft of one.
type VM struct {
	Object
	ConfigurationID string   `json:"configurationId"`
	BootDiskID      string   `json:"bootDiskId"`
	DataDiskIDs     []string `json:"dataDiskIds"`
	SSHKeyIDs       []string `json:"sshKeyIds"`
	InterfaceIDs    []string `json:"interfaceIds"`
	HasCloudInit    bool     `json:"hasCloudInit"`
	RestartRequired bool     `json:"restartRequired"`
	Failure         *Failure `json:"failure"`
}

// A Failure says why a VM failed.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (f *Failure) String() string {
	if f == nil {
		return ""
	}
	return Printable(f.Code + ": " + f.Message)
}

func (vm VM) failure() string { return vm.Failure.String() }

// A VMSpec describes a draft.
type VMSpec struct {
	Name            string     `json:"name"`
	ClusterID       string     `json:"clusterId"`
	ConfigurationID string     `json:"configurationId,omitempty"`
	CloudInit       string     `json:"cloudInit,omitempty"`
	SSHKeyIDs       []string   `json:"sshKeyIds"`
	BootDisk        *DiskSpec  `json:"bootDisk,omitempty"`
	DataDisks       []DiskSpec `json:"dataDisks,omitempty"`
	// Interfaces, when empty, leaves the VM with one private interface in the default subnet.
	Interfaces []InterfaceSpec `json:"interfaces,omitempty"`
}

// A DiskSpec names an existing disk or describes a new one.
type DiskSpec struct {
	Kind      string       `json:"kind"` // "existing" or "new"
	StorageID string       `json:"storageId,omitempty"`
	Name      string       `json:"name,omitempty"`
	VolumeGB  int64        `json:"volumeGb,omitempty"`
	Source    *ImageSource `json:"source,omitempty"`
}

// ExistingDisk names a disk for a draft.
func ExistingDisk(id string) DiskSpec { return DiskSpec{Kind: "existing", StorageID: NormalID(id)} }

// Resources names disks and addresses, which outlive a VM and go on billing.
type Resources struct {
	StorageIDs  []string `json:"storageIds"`
	PublicIPIDs []string `json:"publicIpIds"`
}

// IDs returns the IDs of the disks and of the addresses.
func (r Resources) IDs() []string { return slices.Concat(r.StorageIDs, r.PublicIPIDs) }

// A Receipt says what a create made.
type Receipt struct {
	ID      string    `json:"id"`
	Created Resources `json:"createdResources"`
}

// VMs lists the account's VMs and drafts.
func (c *Client) VMs(ctx context.Context) ([]VM, error) { return c.vms.list(ctx, nil) }

// VM reads a VM as it is now.
func (c *Client) VM(ctx context.Context, id string) (VM, error) { return c.vms.get(ctx, id) }

// RecentVM reads a VM for a refresh.
func (c *Client) RecentVM(ctx context.Context, id string) (VM, error) { return c.vms.recent(ctx, id) }

// VMsNamed returns the VMs that had the name when this client first looked, and are still there.
func (c *Client) VMsNamed(ctx context.Context, name string) ([]Object, error) {
	return c.vms.named(ctx, name)
}

// normal returns the spec as it is sent.
func (spec VMSpec) normal() VMSpec {
	spec.ClusterID = NormalID(spec.ClusterID)
	spec.ConfigurationID = NormalID(spec.ConfigurationID)
	// Never null or absent, which would install every key of the account.
	keys := []string{}
	for _, id := range spec.SSHKeyIDs {
		if !HasID(keys, id) {
			keys = append(keys, NormalID(id))
		}
	}
	spec.SSHKeyIDs = keys
	return spec
}

// exclusiveParts returns the IDs of the existing disks and address that the VM needs for itself alone.
func (spec VMSpec) exclusiveParts() []string {
	var ids []string
	if spec.BootDisk != nil {
		ids = append(ids, spec.BootDisk.StorageID)
	}
	for _, disk := range spec.DataDisks {
		ids = append(ids, disk.StorageID)
	}
	for _, nic := range spec.Interfaces {
		ids = append(ids, nic.PublicIPID)
	}
	return ids
}

// createDraft makes a draft, which costs nothing until it is provisioned. If it takes over
// what a killed run made instead, it also returns that, which may be a running VM by now.
func (c *Client) createDraft(ctx context.Context, spec VMSpec) (_ Receipt, resumed *VM, _ error) {
	spec = spec.normal()
	// The VPC may be parking. With a reserved address, a conflict may instead be the lasting refusal of that.
	busy := inTransition
	if slices.ContainsFunc(spec.Interfaces, InterfaceSpec.reserved) {
		busy = inUse
	}
	return c.vms.createOnce(ctx, spec.Name, spec, func(e *entry) (receipt Receipt, err error) {
		if !e.resumed {
			if err := c.DiscardAbandonedDrafts(ctx, spec.exclusiveParts()...); err != nil {
				return receipt, err
			}
		}
		r := request{
			method: http.MethodPost, path: c.vms.path, body: spec, keyed: true, creates: true, entry: e,
			busy: busy,
		}
		err = c.do(ctx, r, &receipt)
		return receipt, err
	})
}

// setBootDisk gives a draft an existing disk to boot from.
func (c *Client) setBootDisk(ctx context.Context, vmID, storageID string) error {
	return c.do(ctx, request{
		method: http.MethodPost, path: join(c.vms.path, vmID, "boot-disk"), body: NormalID(storageID), busy: inUse,
		done: c.vms.check(vmID, func(vm VM) bool { return SameID(vm.BootDiskID, storageID) }),
	}, nil)
}

// provision starts a draft, and its bill. It does not wait.
func (c *Client) provision(ctx context.Context, id string) error {
	return c.do(ctx, request{
		method: http.MethodPost, path: join(c.vms.path, id, "provision"), busy: inTransition,
		done: c.vms.check(id, func(vm VM) bool { return vm.Status != Draft }),
	}, nil)
}

// AwaitVM waits until a VM is launched.
func (c *Client) AwaitVM(ctx context.Context, id string) (VM, error) {
	return c.vms.awaitNew(ctx, id, nil)
}

// RenameVM changes a VM's name.
func (c *Client) RenameVM(ctx context.Context, id, name string) error {
	return c.vms.rename(ctx, id, name)
}

// DeleteVM ends a VM in any status, and then deletes the given disks and addresses.
// They are the caller's own record: the API's list of retained resources also names
// those that the VM only borrowed.
func (c *Client) DeleteVM(ctx context.Context, id string, owned Resources) error {
	if err := IgnoreGone(c.endVM(ctx, id)); err != nil {
		return err
	}
	dropOwnNotes(ctx, func(e *entry) bool { return SameID(e.Receipt.ID, id) })
	return c.DeleteResources(ctx, owned)
}

// DeleteResources deletes disks and addresses at once. A failure of one does not spare the others.
func (c *Client) DeleteResources(ctx context.Context, r Resources) error {
	errs := make([]error, len(r.StorageIDs)+len(r.PublicIPIDs))
	var all sync.WaitGroup
	for i, id := range r.StorageIDs {
		all.Go(func() { errs[i] = c.DeleteStorage(ctx, id) })
	}
	for i, id := range r.PublicIPIDs {
		all.Go(func() { errs[len(r.StorageIDs)+i] = c.DeletePublicIP(ctx, id) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// RemainingResources returns those of the disks and addresses that still exist.
func (c *Client) RemainingResources(ctx context.Context, r Resources) (Resources, error) {
	disks, disksErr := c.storages.remaining(ctx, r.StorageIDs)
	addresses, addressesErr := c.publicIPs.remaining(ctx, r.PublicIPIDs)
	return Resources{StorageIDs: disks, PublicIPIDs: addresses}, cmp.Or(disksErr, addressesErr)
}

// endVM succeeds also for a VM that ends as failed. Whether such a VM can be terminated
// is not specified, but it runs nothing, so its disks can go.
func (c *Client) endVM(ctx context.Context, id string) error {
	vm, err := c.VM(ctx, id)
	for start := time.Now(); err == nil && !vm.Status.Ending(); {
		refusal := c.requestEnd(ctx, vm)
		if refusal == nil {
			break
		}
		switch {
		case !Refused(refusal), unauthorised(refusal):
			return refusal
		case vm.Status == Failed && !hasStatus(refusal, http.StatusNotFound):
			return nil
		case !vm.Status.settled():
			// A transition may take minutes, which do not count against busyTimeout.
			vm, err = c.awaitSettled(ctx, id)
			start = time.Now()
			continue
		case !refusedInStatus(refusal), time.Since(start) > busyTimeout:
			return refusal
		}
		if err = sleep(ctx, pollInterval(start)); err == nil {
			vm, err = c.VM(ctx, id)
		}
	}
	if err != nil || vm.Status == Draft {
		return err
	}
	return IgnoreStopped(c.vms.awaitGone(ctx, id))
}

func (c *Client) awaitSettled(ctx context.Context, id string) (VM, error) {
	return c.vms.await(ctx, id, func(vm VM) (bool, error) { return vm.Status.settled(), nil })
}

func (c *Client) requestEnd(ctx context.Context, vm VM) error {
	if vm.Status == Draft {
		return c.do(ctx, c.vms.removal(vm.ID, nil), nil)
	}
	return c.do(ctx, request{method: http.MethodPost, path: join(c.vms.path, vm.ID, "terminate"), keyed: true}, nil)
}
