package fluence

import "context"

// MinBootDiskGB is the size of the smallest boot disk.
const MinBootDiskGB = 25

// A Storage is a disk.
type Storage struct {
	Object
	StorageType   string   `json:"storageType"`
	VolumeGB      int64    `json:"volumeGb"`
	Replicated    bool     `json:"replicated"`
	AttachedVMIDs []string `json:"attachedVmIds"`
	BootMode      string   `json:"bootMode"` // empty for a data disk
	ImageID       string   `json:"imageId"`  // empty unless made from a catalog image
}

// An ImageSource is what a boot disk is made from.
type ImageSource struct {
	Type     string `json:"type"` // "catalog" or "http"
	ImageID  string `json:"imageId,omitempty"`
	URL      string `json:"url,omitempty"`
	BootMode string `json:"bootMode,omitempty"`
}

// A StorageSpec describes a new disk. One with a Source is a boot disk.
type StorageSpec struct {
	ClusterID   string       `json:"clusterId"`
	Name        string       `json:"name"`
	StorageType string       `json:"storageType"`
	VolumeGB    int64        `json:"volumeGb"`
	Replicated  bool         `json:"replicated"`
	Source      *ImageSource `json:"source,omitempty"`
}

// Storages lists the account's disks.
func (c *Client) Storages(ctx context.Context) ([]Storage, error) { return c.storages.list(ctx, nil) }

// StoragesNamed returns the disks that had the name when this client first looked, and are still there.
func (c *Client) StoragesNamed(ctx context.Context, name string) ([]Object, error) {
	return c.storages.named(ctx, name)
}

// Storage reads a disk as it is now.
func (c *Client) Storage(ctx context.Context, id string) (Storage, error) {
	return c.storages.get(ctx, id)
}

// RecentStorage reads a disk for a refresh.
func (c *Client) RecentStorage(ctx context.Context, id string) (Storage, error) {
	return c.storages.recent(ctx, id)
}

// CreateStorage asks for a disk and does not wait for it.
func (c *Client) CreateStorage(ctx context.Context, spec StorageSpec) (Storage, error) {
	spec.ClusterID = NormalID(spec.ClusterID)
	return c.storages.create(ctx, spec.Name, spec, nil)
}

// AwaitStorage waits until a disk is ready.
func (c *Client) AwaitStorage(ctx context.Context, id string) (Storage, error) {
	return c.storages.awaitNew(ctx, id, nil)
}

// RenameStorage changes a disk's name.
func (c *Client) RenameStorage(ctx context.Context, id, name string) error {
	return c.storages.rename(ctx, id, name)
}

// growStorage enlarges a disk, unless it has the size already, and waits until it is ready.
func (c *Client) growStorage(ctx context.Context, id string, volumeGB int64) error {
	grown := func(s Storage) bool { return s.VolumeGB >= volumeGB }
	disk, err := c.storages.awaitUsable(ctx, id, nil)
	if err != nil || grown(disk) {
		return err
	}
	if err := c.storages.patch(ctx, id, map[string]any{"volumeGb": volumeGB}, grown); err != nil {
		return err
	}
	_, err = c.storages.awaitUsable(ctx, id, grown)
	return err
}

// DeleteStorage removes a disk and waits until it is gone.
func (c *Client) DeleteStorage(ctx context.Context, id string) error {
	return c.storages.remove(ctx, id)
}
