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

type capacity struct {
	ConfigurationIDs []string `json:"availableConfigurationIds"`
}

// Offers lists what the given clusters offer, cheapest first. A cluster that does not
// report its capacity offers nothing, and has an error of its own in skipped.
func (c *Client) Offers(ctx context.Context, clusters []Cluster) (offers []Offer, skipped []error, err error) {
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
			if priced && HasID(room.ConfigurationIDs, size.ID) {
				offers = append(offers, Offer{cluster, size, hourly})
			}
		}
	}
	// The names break ties, so that the first offer does not depend on the API's order.
	slices.SortFunc(offers, func(a, b Offer) int {
		return cmp.Or(a.Hourly.Cmp(b.Hourly), cmp.Compare(a.Configuration.Slug, b.Configuration.Slug), cmp.Compare(a.Cluster.Name, b.Cluster.Name))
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
