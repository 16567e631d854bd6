package fluence

import (
	"context"
	"fmt"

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

// A price is an entry of one of the price lists.
type price struct {
	VM       vmType `json:"vmTypeId"`
	PublicIP struct {
		ClusterID   string `json:"clusterId"`
		AddressType string `json:"addressType"`
	} `json:"publicIpTypeId"`
	Info struct {
		Hourly decimal.Decimal `json:"pricePerHourPerQty"`
	} `json:"priceInfo"`
}

func (c *Client) vmPrices(ctx context.Context) (map[vmType]decimal.Decimal, error) {
	list, err := catalog[price](ctx, c, "/v3/prices/vm")
	prices := map[vmType]decimal.Decimal{}
	for _, p := range list {
		prices[vmType{NormalID(p.VM.ClusterID), NormalID(p.VM.ConfigurationID)}] = p.Info.Hourly
	}
	return prices, err
}

func (c *Client) addressPrice(ctx context.Context, clusterID string) (decimal.Decimal, error) {
	list, err := catalog[price](ctx, c, "/v3/prices/public-ip")
	if err != nil {
		return decimal.Zero, err
	}
	for _, p := range list {
		if SameID(p.PublicIP.ClusterID, clusterID) && p.PublicIP.AddressType == "V4" {
			return p.Info.Hourly, nil
		}
	}
	return decimal.Zero, fmt.Errorf("cluster %s has no price for a public IP", clusterID)
}
