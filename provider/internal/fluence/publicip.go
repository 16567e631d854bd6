package fluence

import (
	"context"
	"errors"
	"fmt"
)

// A PublicIP is an address on the internet.
type PublicIP struct {
	Object
	AddressType   string `json:"addressType"`
	Address       string `json:"address"`
	VMID          string `json:"vmId"`
	FailureReason string `json:"failureReason"`
}

func (ip PublicIP) failure() string { return ip.FailureReason }

// PublicIPs lists the account's addresses.
func (c *Client) PublicIPs(ctx context.Context) ([]PublicIP, error) {
	return c.publicIPs.list(ctx, nil)
}

// PublicIPsNamed returns the addresses that had the name when this client first looked, and are still there.
func (c *Client) PublicIPsNamed(ctx context.Context, name string) ([]Object, error) {
	return c.publicIPs.named(ctx, name)
}

// PublicIP reads an address as it is now.
func (c *Client) PublicIP(ctx context.Context, id string) (PublicIP, error) {
	return c.publicIPs.get(ctx, id)
}

// RecentPublicIP reads an address for a refresh.
func (c *Client) RecentPublicIP(ctx context.Context, id string) (PublicIP, error) {
	return c.publicIPs.recent(ctx, id)
}

// CreatePublicIP asks for an IPv4 address and does not wait for it.
func (c *Client) CreatePublicIP(ctx context.Context, clusterID, name string) (PublicIP, error) {
	body := map[string]string{"clusterId": NormalID(clusterID), "name": name, "addressType": "V4"}
	return c.publicIPs.create(ctx, name, body, nil)
}

// AwaitPublicIP waits until an address is ready and known.
func (c *Client) AwaitPublicIP(ctx context.Context, id string) (PublicIP, error) {
	return c.publicIPs.awaitNew(ctx, id, func(ip PublicIP) bool { return ip.Address != "" })
}

// awaitFreePublicIP waits a short while for another VM to release an address.
func (c *Client) awaitFreePublicIP(ctx context.Context, id string) error {
	var holder string
	free, err := poll(ctx, busyTimeout, func() (bool, error) {
		ip, err := c.publicIPs.awaitUsable(ctx, id, nil)
		if holder = ip.VMID; err != nil || holder == "" {
			return err == nil, err
		}
		// An address may go on naming a VM that has ended.
		vm, err := c.VM(ctx, holder)
		return errors.Is(err, ErrGone) || vm.Status == Failed, IgnoreGone(err)
	})
	if !free && err == nil {
		return fmt.Errorf("public IP %s is attached to VM %s, and can serve only one", id, holder)
	}
	return err
}

// RenamePublicIP changes an address's name.
func (c *Client) RenamePublicIP(ctx context.Context, id, name string) error {
	return c.publicIPs.rename(ctx, id, name)
}

// DeletePublicIP releases an address and waits until it is gone.
func (c *Client) DeletePublicIP(ctx context.Context, id string) error {
	return c.publicIPs.remove(ctx, id)
}
