package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"

	"github.com/shopspring/decimal"
)

var errNotModified = errors.New("not modified")

func (s *Sandbox) listVMPrices(r *request) (any, error) {
	return s.priceList(r, func(c Cluster) (prices []doc) {
		for _, size := range s.catalog.Sizes {
			if !size.Hourly.IsZero() {
				prices = append(prices, doc{
					"vmTypeId":  doc{"clusterId": c.ID(), "vmConfigurationId": size.ID()},
					"priceInfo": s.priceInfo(c.price(size.Hourly), "vm"),
				})
			}
		}
		return prices
	})
}

func (s *Sandbox) listStoragePrices(r *request) (any, error) {
	return s.priceList(r, func(c Cluster) []doc {
		return mapped([]bool{false, true}, func(replicated bool) doc {
			return doc{
				"storageTypeId": doc{"clusterId": c.ID(), "storageType": "NVME", "replicated": replicated},
				"priceInfo":     s.priceInfo(c.storagePrice(1, replicated), "gb"),
			}
		})
	})
}

func (s *Sandbox) listAddressPrices(r *request) (any, error) {
	return s.priceList(r, func(c Cluster) []doc {
		return []doc{{
			"publicIpTypeId": doc{"clusterId": c.ID(), "addressType": "V4"},
			"priceInfo":      s.priceInfo(c.price(addressHourly), "publicIp"),
		}}
	})
}

// priceInfo gives the price of one unit. The later API has a field for the unit, whose values here are made up.
func (s *Sandbox) priceInfo(hourly decimal.Decimal, unit string) doc {
	if s.later {
		return doc{"pricePerHourPerQty": hourly, "currency": "USD", "unit": unit}
	}
	return doc{"pricePerHourPerQty": hourly}
}

func (s *Sandbox) priceList(r *request, pricesIn func(Cluster) []doc) (any, error) {
	only := r.param("clusterId").id()
	if err := r.invalid(); err != nil {
		return nil, err
	}
	items := []doc{}
	for _, cluster := range s.catalog.Clusters {
		if matches(only, cluster.ID()) {
			items = append(items, pricesIn(cluster)...)
		}
	}
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(fmt.Append(nil, items)))
	r.replyHeader.Set("ETag", tag)
	r.replyHeader.Set("Cache-Control", "private, no-cache")
	if r.Header.Get("If-None-Match") == tag {
		return nil, errNotModified
	}
	return doc{"items": items}, nil
}

func (s *Sandbox) calculateCost(r *request) (any, error) {
	body := r.body.object("resources", "secs")
	seconds := body.field("secs").integerOr(3600, 0, math.MaxInt)
	hour := decimal.NewFromInt(3600)
	costs, total := []doc{}, decimal.Zero
	for _, resource := range body.need("resources").items() {
		hourly, err := s.hourlyOf(resource)
		if err != nil {
			return nil, cmp.Or(r.invalid(), err)
		}
		total = total.Add(hourly)
		costs = append(costs, doc{"resource": resource.raw, "costPerSec": hourly.Div(hour)})
	}
	return doc{
		"costOfResources": costs, "periodSecs": seconds,
		"totalCostPerSec": total.Div(hour), "totalCost": total.Mul(decimal.NewFromInt(int64(seconds))).Div(hour),
	}, r.invalid()
}

// hourlyOf prices one resource of a cost request.
func (s *Sandbox) hourlyOf(resource value) (decimal.Decimal, error) {
	resource.object("vm", "storage", "publicIp")
	idField := s.fieldName("resource_id", "resourceId")
	unpriced := unprocessable("resource_price_unavailable", "%s has no price", resource.path)
	if storage := resource.field("storage"); storage.present {
		subject := storage.need(idField)
		cluster, err := s.cluster(subject.need("clusterId").id())
		if subject.need("storageType").enum("HDD", "SSD", "NVME") != "NVME" {
			err = unpriced
		}
		gigabytes := storage.need(s.fieldName("volume_gb", "volumeGb")).gigabytes(0)
		return cluster.storagePrice(gigabytes, subject.need("replicated").boolean()), err
	}
	if address := resource.field("publicIp"); address.present {
		subject := address.need(idField)
		cluster, err := s.cluster(subject.need("clusterId").id())
		if subject.need("addressType").enum("V4", "V6") != "V4" {
			err = unpriced
		}
		return cluster.price(addressHourly), err
	}
	subject := resource.need("vm").need(idField)
	cluster, clusterErr := s.cluster(subject.need("clusterId").id())
	size, err := s.size(subject.need("vmConfigurationId").id())
	if err == nil && size.Hourly.IsZero() {
		err = unpriced
	}
	return cluster.price(size.Hourly), cmp.Or(clusterErr, err)
}
