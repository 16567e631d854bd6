package fluence

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/shopspring/decimal"
)

const hoursPerMonth = 730

// Monthly turns an hourly amount into one for the month that Fluence's own estimates use.
func Monthly(hourly decimal.Decimal) decimal.Decimal {
	return hourly.Mul(decimal.NewFromInt(hoursPerMonth))
}

type vmType struct {
	ClusterID       string `json:"clusterId"`
	ConfigurationID string `json:"vmConfigurationId"`
}

type storageType struct {
	ClusterID   string `json:"clusterId"`
	StorageType string `json:"storageType"`
	Replicated  bool   `json:"replicated"`
}

type addressType struct {
	ClusterID   string `json:"clusterId"`
	AddressType string `json:"addressType"`
}

// A price is an entry of one of the price lists. That of a disk is for one GB.
type price struct {
	VM       vmType      `json:"vmTypeId"`
	Storage  storageType `json:"storageTypeId"`
	PublicIP addressType `json:"publicIpTypeId"`
	Info     struct {
		Hourly decimal.Decimal `json:"pricePerHourPerQty"`
	} `json:"priceInfo"`
}

// priceList reads the hourly prices at a path, by what each is for.
func priceList[K comparable](
	ctx context.Context, c *Client, path string, subject func(price) K,
) (map[K]decimal.Decimal, error) {
	list, err := catalog[price](ctx, c, path)
	prices := map[K]decimal.Decimal{}
	for _, p := range list {
		prices[subject(p)] = p.Info.Hourly
	}
	return prices, err
}

func (c *Client) vmPrices(ctx context.Context) (map[vmType]decimal.Decimal, error) {
	return priceList(ctx, c, "/v3/prices/vm", func(p price) vmType {
		return vmType{NormalID(p.VM.ClusterID), NormalID(p.VM.ConfigurationID)}
	})
}

func (c *Client) storagePrices(ctx context.Context) (map[storageType]decimal.Decimal, error) {
	return priceList(ctx, c, "/v3/prices/storage", func(p price) storageType {
		return storageType{NormalID(p.Storage.ClusterID), p.Storage.StorageType, p.Storage.Replicated}
	})
}

func (c *Client) addressPrices(ctx context.Context) (map[addressType]decimal.Decimal, error) {
	return priceList(ctx, c, "/v3/prices/public-ip", func(p price) addressType {
		return addressType{NormalID(p.PublicIP.ClusterID), p.PublicIP.AddressType}
	})
}

func (c *Client) addressPrice(ctx context.Context, clusterID string) (decimal.Decimal, error) {
	prices, err := c.addressPrices(ctx)
	hourly, priced := prices[addressType{NormalID(clusterID), "V4"}]
	if err == nil && !priced {
		err = fmt.Errorf("cluster %s has no price for a public IP", clusterID)
	}
	return hourly, err
}

// An EstimateSpec holds what decides the cost of a VM. None of it needs to exist.
type EstimateSpec struct {
	ClusterID, ConfigurationID string
	// Image is the catalog ID or slug for a new boot disk. Empty means any.
	Image     string
	BootDisk  EstimatedDisk
	DataDisks []EstimatedDisk
	// Public asks for an address: the existing PublicIPID, or else a new one.
	Public     bool
	PublicIPID string
	// SubnetID is for a VM that is not Public. Empty means the cluster's default.
	SubnetID string
}

// An EstimatedDisk is an existing disk, or else a new one.
type EstimatedDisk struct {
	StorageID  string
	VolumeGB   int64
	Replicated bool
}

// An Estimate is what a VM costs an hour with its disks and address.
type Estimate struct {
	Total decimal.Decimal `json:"hourlyTotal"`
	// Incremental leaves out what exists and is billed already.
	Incremental  decimal.Decimal `json:"hourlyIncremental"`
	Currency     string          `json:"currency"`
	CalculatedAt string          `json:"calculatedAt"`
}

type estimateRequest struct {
	Name            string          `json:"name"`
	ClusterID       string          `json:"clusterId"`
	ConfigurationID string          `json:"configurationId"`
	SSHKeyIDs       []string        `json:"sshKeyIds"`
	BootDisk        estimateDisk    `json:"bootDisk"`
	DataDisks       []estimateDisk  `json:"dataDisks,omitempty"`
	Interfaces      []InterfaceSpec `json:"interfaces"`
}

type estimateDisk struct {
	DiskSpec
	Replicated bool `json:"replicated,omitempty"`
}

func (d EstimatedDisk) wire() estimateDisk {
	if d.StorageID != "" {
		return estimateDisk{DiskSpec: ExistingDisk(d.StorageID)}
	}
	return estimateDisk{DiskSpec{Kind: "new", VolumeGB: d.VolumeGB}, d.Replicated}
}

// Estimate asks what a VM would cost. It creates and reserves nothing.
func (c *Client) Estimate(ctx context.Context, spec EstimateSpec) (Estimate, error) {
	if !spec.Public && spec.SubnetID == "" {
		subnet, err := c.FindDefaultSubnet(ctx, spec.ClusterID)
		if errors.Is(err, ErrNoDefaultSubnet) {
			return c.estimateWithoutSubnet(ctx, spec)
		} else if err != nil {
			return Estimate{}, err
		}
		spec.SubnetID = subnet.ID
	}
	body, err := c.estimateBody(ctx, spec)
	if err != nil {
		return Estimate{}, err
	}
	fetch := func() (estimate Estimate, err error) {
		err = c.do(ctx, request{method: http.MethodPost, path: "/v3/vm-estimates", body: body}, &estimate)
		return estimate, err
	}
	exists := func(d EstimatedDisk) bool { return d.StorageID != "" }
	if exists(spec.BootDisk) || slices.ContainsFunc(spec.DataDisks, exists) {
		// An existing disk may grow during the run.
		return fetch()
	}
	name, err := json.Marshal(body)
	if err != nil {
		return Estimate{}, err
	}
	return remember(ctx, &c.constants, string(name), fetch)
}

// estimateWithoutSubnet serves an account that has no network in the cluster yet. The API
// insists on an interface, so it is asked about a public one, whose price is then taken off.
func (c *Client) estimateWithoutSubnet(ctx context.Context, spec EstimateSpec) (Estimate, error) {
	spec.Public = true
	estimate, err := c.Estimate(ctx, spec)
	if err != nil {
		return estimate, err
	}
	address, err := c.addressPrice(ctx, spec.ClusterID)
	estimate.Total, estimate.Incremental = estimate.Total.Sub(address), estimate.Incremental.Sub(address)
	return estimate, err
}

// estimateBody leaves out all that is free, so that the like servers of a fleet share one request.
func (c *Client) estimateBody(ctx context.Context, spec EstimateSpec) (estimateRequest, error) {
	nic := InterfaceSpec{Kind: Public, Default: true}
	switch {
	case !spec.Public:
		nic.Kind, nic.SubnetID = Private, NormalID(spec.SubnetID)
	case spec.PublicIPID != "":
		nic.PublicIPID = NormalID(spec.PublicIPID)
	default:
		nic.AddressType = "V4"
	}
	spec.BootDisk.VolumeGB = cmp.Or(spec.BootDisk.VolumeGB, MinBootDiskGB)
	body := estimateRequest{
		Name: "estimate", ClusterID: NormalID(spec.ClusterID), ConfigurationID: NormalID(spec.ConfigurationID),
		SSHKeyIDs: []string{}, BootDisk: spec.BootDisk.wire(), Interfaces: []InterfaceSpec{nic},
	}
	for _, disk := range spec.DataDisks {
		body.DataDisks = append(body.DataDisks, disk.wire())
	}
	if spec.BootDisk.StorageID != "" {
		return body, nil
	}
	images, err := c.Images(ctx)
	if err != nil {
		return body, err
	}
	if spec.Image == "" && len(images) > 0 {
		spec.Image = images[0].ID
	}
	image, err := c.FindImage(ctx, spec.Image)
	body.BootDisk.Source = &ImageSource{Type: "catalog", ImageID: image.ID}
	return body, err
}
