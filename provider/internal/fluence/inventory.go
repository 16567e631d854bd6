package fluence

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/shopspring/decimal"
	"golang.org/x/sync/errgroup"
)

// A Kind is a type of object, spelt as in the name of its Terraform resource.
type Kind string

// The kinds of object that an account holds. Fluence charges for the first three.
const (
	KindVM            Kind = "vm"
	KindStorage       Kind = "storage"
	KindPublicIP      Kind = "public_ip"
	KindSecurityGroup Kind = "security_group"
	KindSubnet        Kind = "subnet"
	KindVPC           Kind = "vpc"
	KindSSHKey        Kind = "ssh_key"
)

// Billed reports whether Fluence charges for objects of the kind.
func (k Kind) Billed() bool { return k == KindVM || k == KindStorage || k == KindPublicIP }

// An Item is an object of any kind, with its cost.
type Item struct {
	Object
	Kind Kind
	// Hourly is in USD, by today's price lists. It is not valid if those have no price for the object.
	Hourly decimal.NullDecimal
	// VMIDs names the VMs that have the disk or the address.
	VMIDs []string
	// OfPlatform marks what Fluence made for the account, or manages itself.
	OfPlatform bool
}

var noCharge = decimal.NewNullDecimal(decimal.Zero)

// BilledItems returns the account's VMs, disks and addresses, other than drafts and those that are being removed.
func (c *Client) BilledItems(ctx context.Context) ([]Item, error) {
	readers := []func(context.Context) ([]Item, error){c.vmItems, c.storageItems, c.addressItems}
	found := make([][]Item, len(readers))
	group, ctx := errgroup.WithContext(ctx)
	for i, read := range readers {
		group.Go(func() (err error) {
			found[i], err = read(ctx)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// FreeItems is BilledItems for groups, networks and keys.
// Where the API key may not list a kind, it goes on, and returns the refusal beside the rest.
func (c *Client) FreeItems(ctx context.Context) (items []Item, refusals []*Error, _ error) {
	for _, read := range []func(context.Context) ([]Item, error){c.groupItems, c.networkItems, c.keyItems} {
		found, err := read(ctx)
		refusal, refused := errors.AsType[*Error](err)
		switch {
		case refused && refusal.Status == http.StatusForbidden:
			refusals = append(refusals, refusal)
		case err != nil:
			return nil, nil, err
		default:
			items = append(items, found...)
		}
	}
	return items, refusals, nil
}

// itemsOf lists the objects of a collection that exist. They are free unless describe says otherwise.
func itemsOf[T kind](ctx context.Context, x *collection[T], of Kind, describe func(T, *Item)) ([]Item, error) {
	all, err := x.list(ctx, nil)
	var items []Item
	for _, one := range all {
		if item := (Item{Object: one.object(), Kind: of, Hourly: noCharge}); item.Status.Exists() {
			describe(one, &item)
			items = append(items, item)
		}
	}
	return items, err
}

func priceOf[K comparable](prices map[K]decimal.Decimal, subject K, quantity int64) decimal.NullDecimal {
	each, priced := prices[subject]
	return decimal.NullDecimal{Decimal: each.Mul(decimal.NewFromInt(quantity)), Valid: priced}
}

func (c *Client) vmItems(ctx context.Context) ([]Item, error) {
	prices, err := c.vmPrices(ctx)
	if err != nil {
		return nil, err
	}
	return itemsOf(ctx, c.vms, KindVM, func(vm VM, item *Item) {
		// A failed VM never runs again, and is taken to cost nothing.
		if vm.Status != Failed {
			item.Hourly = priceOf(prices, vmType{NormalID(vm.ClusterID), NormalID(vm.ConfigurationID)}, 1)
		}
	})
}

func (c *Client) storageItems(ctx context.Context) ([]Item, error) {
	prices, err := c.storagePrices(ctx)
	if err != nil {
		return nil, err
	}
	return itemsOf(ctx, c.storages, KindStorage, func(disk Storage, item *Item) {
		subject := storageType{NormalID(disk.ClusterID), disk.StorageType, disk.Replicated}
		item.Hourly = priceOf(prices, subject, disk.VolumeGB)
		item.VMIDs = disk.AttachedVMIDs
	})
}

func (c *Client) addressItems(ctx context.Context) ([]Item, error) {
	prices, err := c.addressPrices(ctx)
	if err != nil {
		return nil, err
	}
	return itemsOf(ctx, c.publicIPs, KindPublicIP, func(ip PublicIP, item *Item) {
		item.Hourly = priceOf(prices, addressType{NormalID(ip.ClusterID), ip.AddressType}, 1)
		if ip.VMID != "" {
			item.VMIDs = []string{ip.VMID}
		}
	})
}

func (c *Client) groupItems(ctx context.Context) ([]Item, error) {
	return itemsOf(ctx, c.securityGroups, KindSecurityGroup, func(SecurityGroup, *Item) {})
}

// networkItems returns the subnets and the VPCs. The API does not say which of them Fluence made, so any default
// subnet counts as its own, with the VPC around it. The name covers one whose flag a user has moved to another.
func (c *Client) networkItems(ctx context.Context) ([]Item, error) {
	const defaultName = "default"
	var defaultVPCs []string
	subnets, err := itemsOf(ctx, c.subnets, KindSubnet, func(subnet Subnet, item *Item) {
		item.OfPlatform = subnet.IsDefault || subnet.Name == defaultName
		if item.OfPlatform {
			defaultVPCs = append(defaultVPCs, subnet.VPCID)
		}
	})
	if err != nil {
		return nil, err
	}
	vpcs, err := itemsOf(ctx, c.vpcs, KindVPC, func(vpc VPC, item *Item) {
		item.OfPlatform = HasID(defaultVPCs, vpc.ID) || vpc.Name == defaultName
	})
	return append(subnets, vpcs...), err
}

func (c *Client) keyItems(ctx context.Context) ([]Item, error) {
	return itemsOf(ctx, c.sshKeys, KindSSHKey, func(key SSHKey, item *Item) { item.OfPlatform = key.ReadOnly() })
}
