package fluence

import "context"

// A VPC is a private network in one cluster.
type VPC struct{ Object }

// VPCs lists the account's VPCs.
func (c *Client) VPCs(ctx context.Context) ([]VPC, error) { return c.vpcs.list(ctx, nil) }

// VPC reads a VPC as it is now.
func (c *Client) VPC(ctx context.Context, id string) (VPC, error) { return c.vpcs.get(ctx, id) }

// RecentVPC reads a VPC for a refresh.
func (c *Client) RecentVPC(ctx context.Context, id string) (VPC, error) {
	return c.vpcs.recent(ctx, id)
}

// CreateVPC asks for a VPC and does not wait for it.
func (c *Client) CreateVPC(ctx context.Context, clusterID, name string) (VPC, error) {
	return c.vpcs.create(ctx, name, map[string]string{"clusterId": NormalID(clusterID), "name": name}, nil)
}

// AwaitVPC waits until a VPC is usable.
func (c *Client) AwaitVPC(ctx context.Context, id string) (VPC, error) {
	return c.vpcs.awaitNew(ctx, id, nil)
}

// RenameVPC changes a VPC's name.
func (c *Client) RenameVPC(ctx context.Context, id, name string) error {
	return c.vpcs.rename(ctx, id, name)
}

// DeleteVPC removes a VPC and waits until it is gone.
func (c *Client) DeleteVPC(ctx context.Context, id string) error { return c.vpcs.remove(ctx, id) }
