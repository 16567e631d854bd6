package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const maxBulkClusters = 100

var imagesPublished = time.Date(2026, time.January, 15, 0, 0, 0, 0, time.UTC)

func collection[T any](items []T, view func(T) doc) doc { return doc{"items": mapped(items, view)} }

func (s *Sandbox) getServiceStatus(*request) (any, error) {
	return doc{"maintenanceMode": false, "version": "0.14.0"}, nil
}

func (s *Sandbox) listClusters(*request) (any, error) {
	return collection(s.catalog.Clusters, func(c Cluster) doc {
		if s.later {
			location := doc{"countryCode": c.Country, "cityCode": c.CityCode, "cityName": c.City}
			return doc{"id": c.ID(), "name": c.Name, "location": location}
		}
		return doc{"id": c.ID(), "name": c.Name, "dcId": c.datacenterID()}
	}), nil
}

func (s *Sandbox) listDatacenters(*request) (any, error) {
	return collection(s.catalog.Clusters, func(c Cluster) doc {
		return doc{
			"id": c.datacenterID(), "slug": strings.ToUpper(c.Name), "index": 1, "tier": 3, "certifications": []string{"ISO 27001"},
			"countryCode": c.Country, "cityCode": c.CityCode, "cityName": c.City,
		}
	}), nil
}

func (s *Sandbox) listConfigurations(r *request) (any, error) {
	ids := r.param("ids").ids()
	sizes := slices.DeleteFunc(slices.Clone(s.catalog.Sizes), func(size Size) bool {
		return len(ids) > 0 && !slices.Contains(ids, size.ID())
	})
	return collection(sizes, Size.view), r.invalid()
}

func (s Size) cpuFamily() string {
	if s.Class == "premium" {
		return "AMD_ZEN5"
	}
	return "AMD_ZEN3"
}

// summary has the fields of a size that an offering repeats.
func (s Size) summary() doc {
	return doc{
		"id": s.ID(), "slug": s.Slug(), "vcpu": s.VCPU, "ramGb": s.RAMGB,
		"dedicated": s.Class != "shared", "cpuFamilies": []string{s.cpuFamily()},
	}
}

func (s Size) view() doc {
	view := s.summary()
	view["name"] = s.Slug()
	view["description"] = fmt.Sprintf("%d %s vCPUs and %d GB of RAM", s.VCPU, s.Class, s.RAMGB)
	view["tags"] = []string{s.Class}
	view["preset"] = "general"
	if s.RAMGB > 2*s.VCPU {
		view["preset"] = "memory_optimized"
	}
	return view
}

func (s *Sandbox) listOfferings(r *request) (any, error) {
	cluster, err := s.cluster(r.target)
	priced := slices.DeleteFunc(s.sizesIn(cluster), func(size Size) bool { return size.Hourly.IsZero() })
	return collection(priced, func(size Size) doc {
		return doc{"configuration": size.summary(), "priceInfo": s.priceInfo(cluster.price(size.Hourly), "vm")}
	}), err
}

// sizesIn returns the sizes for which a cluster has room.
func (s *Sandbox) sizesIn(cluster Cluster) []Size {
	return slices.DeleteFunc(slices.Clone(s.catalog.Sizes), func(size Size) bool { return !cluster.offers(size) })
}

func (s *Sandbox) listImages(*request) (any, error) {
	return collection(s.catalog.Images, func(i Image) doc {
		return doc{
			"id": s.imageID(i), "slug": i.Slug, "name": i.Name, "distribution": i.Distribution, "username": i.User,
			"bootMode": i.BootMode, "isDefault": i.Default, "createdAt": imagesPublished, "updatedAt": imagesPublished.AddDate(0, 0, i.Build),
		}
	}), nil
}

func (s *Sandbox) listStorageTypes(*request) (any, error) {
	return collection([]bool{true, false}, func(boot bool) doc {
		return doc{
			"storageType": "NVME", "bootDisk": boot, "minVolumeGb": minGigabytes(boot),
			"maxBandwidthReadMib": 500, "maxBandwidthWriteMib": 500, "maxIopsRead": 10000, "maxIopsWrite": 10000,
		}
	}), nil
}

func (s *Sandbox) getClusterResources(r *request) (any, error) {
	cluster, err := s.cluster(r.target)
	return s.resourcesView(cluster), err
}

func (s *Sandbox) listClusterResources(r *request) (any, error) {
	ids := r.param("clusterIds").ids()
	if len(ids) > maxBulkClusters {
		r.param("clusterIds").refuse(fmt.Sprintf("at most %d", maxBulkClusters))
	}
	resources := doc{}
	for i, cluster := range s.catalog.Clusters {
		// The bulk call silently leaves out the clusters that fail.
		failed := s.strict && i == 0
		if !failed && (len(ids) == 0 || slices.Contains(ids, cluster.ID())) {
			resources[cluster.ID()] = s.resourcesView(cluster)
		}
	}
	return doc{"resources": resources}, r.invalid()
}

func (s *Sandbox) resourcesView(cluster Cluster) doc {
	volumeField := s.fieldName("volumeGb", "maxVolumeGb")
	storage := mapped([]bool{false, true}, func(replicated bool) doc {
		return doc{"storageType": "NVME", "replicated": replicated, volumeField: cluster.maxVolumeGB()}
	})
	addresses := 1000
	if cluster.OutOfAddresses {
		addresses = 0
	}
	return doc{
		"availableConfigurationIds": mapped(s.sizesIn(cluster), Size.ID),
		"availablePublicIps":        doc{"V4": addresses},
		"availableStorage":          doc{"AMD_ZEN3": storage, "AMD_ZEN5": storage},
	}
}

// fieldName picks the name of a field that the later API renamed.
func (s *Sandbox) fieldName(earlier, later string) string {
	if s.later {
		return later
	}
	return earlier
}
