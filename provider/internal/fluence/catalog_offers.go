package fluence

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shopspring/decimal"
)

const clustersPerCall = 100

// An Offer is a size that a cluster can rent out now, and its price in USD without disks or an address.
type Offer struct {
	Cluster       Cluster
	Configuration Configuration
	Hourly        decimal.Decimal
}

// Needs is what a cluster must have free beside the VM itself. The zero value needs nothing.
type Needs struct {
	PublicIP bool
	// DiskGB and ReplicatedDiskGB are the sizes of the largest new disk of each kind.
	DiskGB, ReplicatedDiskGB int64
}

// A capacity is what a cluster has free. Only what it reports can rule it out, so that
// one more renamed field does not leave the catalog empty.
type capacity struct {
	ConfigurationIDs []string `json:"availableConfigurationIds"`
	// PublicIPs is keyed by address type, and Storage by CPU family.
	PublicIPs map[string]int64             `json:"availablePublicIps"`
	Storage   map[string][]storageCapacity `json:"availableStorage"`
}

type storageCapacity struct {
	Type       string `json:"storageType"`
	Replicated bool   `json:"replicated"`
	// VolumeGB is the field of specification 0.14.0, and MaxVolumeGB that of the later API.
	VolumeGB    *int64 `json:"volumeGb"`
	MaxVolumeGB *int64 `json:"maxVolumeGb"`
}

func (c capacity) fits(size Configuration, needs Needs) bool {
	outOfAddresses := c.PublicIPs != nil && c.PublicIPs["V4"] == 0
	if needs.PublicIP && outOfAddresses {
		return false
	}
	return HasID(c.ConfigurationIDs, size.ID) &&
		c.fitsDisk(size, needs.DiskGB, false) &&
		c.fitsDisk(size, needs.ReplicatedDiskGB, true)
}

func (c capacity) fitsDisk(size Configuration, gigabytes int64, replicated bool) bool {
	if gigabytes == 0 || c.Storage == nil {
		return true
	}
	return slices.ContainsFunc(c.storageFor(size), func(s storageCapacity) bool {
		free := cmp.Or(s.MaxVolumeGB, s.VolumeGB)
		return s.Type == "NVME" && s.Replicated == replicated && (free == nil || *free >= gigabytes)
	})
}

// storageFor returns the storage of the size's CPU families, or all of it if the cluster names none of them.
func (c capacity) storageFor(size Configuration) []storageCapacity {
	var matching, all []storageCapacity
	named := false
	for family, storage := range c.Storage {
		all = append(all, storage...)
		if slices.Contains(size.CPUFamilies, family) {
			named = true
			matching = append(matching, storage...)
		}
	}
	if named {
		return matching
	}
	return all
}

// Offers lists what the given clusters offer to a VM with these needs, cheapest first. A cluster that
// does not report its capacity offers nothing, and has an error of its own in skipped.
//
// It reads the sizes, prices and capacities, which both versions of the API have. The later API's
// vm-offerings would take a call for each cluster, and says nothing of addresses or disks.
func (c *Client) Offers(
	ctx context.Context, clusters []Cluster, needs Needs,
) (offers []Offer, skipped []error, err error) {
	sizes, err := c.Configurations(ctx)
	if err != nil {
		return nil, nil, err
	}
	prices, err := c.vmPrices(ctx)
	if err != nil {
		return nil, nil, err
	}
	known, err := c.capacities(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, cluster := range clusters {
		room, ok := known[NormalID(cluster.ID)]
		if !ok {
			if room, err = c.capacityOf(ctx, cluster.ID); err != nil {
				skipped = append(skipped, fmt.Errorf("cluster %s: %w", cluster.Name, err))
			}
		}
		for _, size := range sizes {
			hourly, priced := prices[vmType{NormalID(cluster.ID), NormalID(size.ID)}]
			if priced && room.fits(size, needs) {
				offers = append(offers, Offer{cluster, size, hourly})
			}
		}
	}
	// The names break ties, so that the first offer does not depend on the API's order.
	slices.SortFunc(offers, func(a, b Offer) int {
		return cmp.Or(
			a.Hourly.Cmp(b.Hourly),
			cmp.Compare(a.Configuration.Slug, b.Configuration.Slug),
			cmp.Compare(a.Cluster.Name, b.Cluster.Name),
		)
	})
	return offers, skipped, ctx.Err()
}

// capacities asks about all clusters at once. The API silently leaves out those that fail.
func (c *Client) capacities(ctx context.Context) (map[string]capacity, error) {
	return remember(ctx, &c.constants, "capacities", func() (map[string]capacity, error) {
		clusters, err := c.Clusters(ctx)
		if err != nil {
			return nil, err
		}
		known := map[string]capacity{}
		for chunk := range slices.Chunk(clusters, clustersPerCall) {
			var ids []string
			for _, cluster := range chunk {
				ids = append(ids, cluster.ID)
			}
			var reply struct {
				Resources map[string]capacity `json:"resources"`
			}
			if err := c.get(ctx, "/v3/clusters/resources", indexed("clusterIds", ids), &reply); err != nil {
				return nil, err
			}
			for id, room := range reply.Resources {
				known[NormalID(id)] = room
			}
		}
		return known, nil
	})
}

func (c *Client) capacityOf(ctx context.Context, clusterID string) (capacity, error) {
	path := join("/v3/clusters", clusterID, "resources")
	return remember(ctx, &c.constants, path, func() (room capacity, err error) {
		err = c.get(ctx, path, nil, &room)
		return room, err
	})
}
