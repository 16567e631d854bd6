package fluence

import (
	"context"
	"iter"
)

// The Each methods yield the account's objects of one kind, and read a page only when the caller gets to it.
// An error is the last thing that they yield.

// EachVM yields the VMs and drafts.
func (c *Client) EachVM(ctx context.Context) iter.Seq2[VM, error] { return c.vms.each(ctx, nil) }

// EachStorage yields the disks.
func (c *Client) EachStorage(ctx context.Context) iter.Seq2[Storage, error] {
	return c.storages.each(ctx, nil)
}

// EachPublicIP yields the addresses.
func (c *Client) EachPublicIP(ctx context.Context) iter.Seq2[PublicIP, error] {
	return c.publicIPs.each(ctx, nil)
}

// EachSecurityGroup yields the groups.
func (c *Client) EachSecurityGroup(ctx context.Context) iter.Seq2[SecurityGroup, error] {
	return c.securityGroups.each(ctx, nil)
}

// EachVPC yields the VPCs.
func (c *Client) EachVPC(ctx context.Context) iter.Seq2[VPC, error] { return c.vpcs.each(ctx, nil) }

// Common returns what an object of any kind has.
func (o Object) Common() Object { return o }

// Exists reports whether the object is past being a draft, and is not being removed.
func (s Status) Exists() bool { return s != Draft && !s.Ending() }
