package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
)

// A Catalog is what the sandbox offers. Its places and prices are made up.
type Catalog struct {
	Clusters []Cluster
	Sizes    []Size
	Images   []Image
}

// A Cluster is a place to rent in. Each has a data centre of its own.
type Cluster struct {
	Name, Country, CityCode, City string
	// Markup raises every price, in percent.
	Markup int64
	// SoldOut lists the slugs of the sizes that cannot be rented here now.
	SoldOut []string
	// OutOfAddresses is set where no public IP can be rented now.
	OutOfAddresses bool
	// MaxVolumeGB is the largest disk that can be rented here now. Zero means 100 TB.
	MaxVolumeGB int
}

// A Size is a VM configuration.
type Size struct {
	// Class is "shared", "regular" or "premium".
	Class       string
	VCPU, RAMGB int
	// Hourly is in USD. Zero leaves the size without a price.
	Hourly decimal.Decimal
}

// An Image is an operating system to boot.
type Image struct {
	Slug, Name, Distribution, User, BootMode string
	Default                                  bool
	// Build is part of the ID, so that an image can be republished under its slug.
	Build int
}

var (
	addressHourly  = decimal.RequireFromString("0.004")
	gigabyteHourly = decimal.RequireFromString("0.00011")
)

// DefaultCatalog returns the catalog that a sandbox starts with. Its IDs are the same in every run.
func DefaultCatalog() Catalog {
	price := decimal.RequireFromString
	return Catalog{
		Clusters: []Cluster{
			{Name: "de-fra-1", Country: "DE", CityCode: "FRA", City: "Frankfurt"},
			{
				Name: "pl-waw-1", Country: "PL", CityCode: "WAW", City: "Warsaw", Markup: -10,
				SoldOut: []string{"cpu-shared-2vcpu-2gb"},
			},
			{Name: "us-nyc-1", Country: "US", CityCode: "NYC", City: "New York", Markup: 20},
			{
				Name: "us-sjc-1", Country: "US", CityCode: "SJC", City: "San Jose", Markup: 25,
				SoldOut: []string{"cpu-regular-16vcpu-32gb"},
			},
		},
		Sizes: []Size{
			{"regular", 2, 4, price("0.0147")},
			{"regular", 4, 8, price("0.0294")},
			{"regular", 8, 16, price("0.0588")},
			{"regular", 8, 32, price("0.0812")},
			{"regular", 16, 32, price("0.1176")},
			{"premium", 2, 4, price("0.0231")},
			{"premium", 4, 8, price("0.0462")},
			{"premium", 64, 128, decimal.Zero},
			{"shared", 2, 2, price("0.0063")},
			{"shared", 3, 4, price("0.0105")},
			{"shared", 4, 8, price("0.0182")},
		},
		Images: []Image{
			{
				Slug: "ubuntu-24-04-x64", Name: "Ubuntu 24.04", Distribution: "Ubuntu", User: "ubuntu", BootMode: "EFI",
				Default: true,
			},
			{Slug: "ubuntu-22-04-x64", Name: "Ubuntu 22.04", Distribution: "Ubuntu", User: "ubuntu", BootMode: "BIOS"},
			{Slug: "debian-12-x64", Name: "Debian 12", Distribution: "Debian", User: "debian", BootMode: "BIOS"},
		},
	}
}

func stableID(parts ...any) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendln(nil, parts...)).String()
}

// ID is derived from the name.
func (c Cluster) ID() string { return stableID("cluster", c.Name) }

func (c Cluster) datacenterID() string { return stableID("datacenter", c.Name) }

func (c Cluster) price(base decimal.Decimal) decimal.Decimal {
	return base.Mul(decimal.New(100+c.Markup, -2))
}

func (c Cluster) storagePrice(gigabytes int, replicated bool) decimal.Decimal {
	if replicated {
		gigabytes *= 2
	}
	return c.price(gigabyteHourly.Mul(decimal.NewFromInt(int64(gigabytes))))
}

func (c Cluster) offers(size Size) bool { return !slices.Contains(c.SoldOut, size.Slug()) }

func (c Cluster) maxVolumeGB() int { return cmp.Or(c.MaxVolumeGB, 100000) }

// Slug names the size as Fluence does.
func (s Size) Slug() string { return fmt.Sprintf("cpu-%s-%dvcpu-%dgb", s.Class, s.VCPU, s.RAMGB) }

// ID is derived from the slug.
func (s Size) ID() string { return stableID("size", s.Slug()) }

// ID is derived from the slug and the build.
func (i Image) ID() string { return stableID("image", i.Slug, i.Build) }

func findEntry[T interface{ ID() string }](entries []T, kind, id string) (T, error) {
	for _, entry := range entries {
		if entry.ID() == id {
			return entry, nil
		}
	}
	var none T
	return none, notFound(kind, id)
}

func (s *Sandbox) cluster(id string) (Cluster, error) {
	return findEntry(s.catalog.Clusters, "cluster", id)
}

func (s *Sandbox) size(id string) (Size, error) {
	return findEntry(s.catalog.Sizes, "configuration", id)
}

// clusterOf returns the cluster of an object. One that has left the catalog keeps the base prices.
func (s *Sandbox) clusterOf(r *record) Cluster {
	cluster, _ := s.cluster(r.cluster)
	return cluster
}

// imageID spells an image's ID. The service has been seen to leave out the hyphens.
func (s *Sandbox) imageID(image Image) string {
	if s.strict {
		return strings.ReplaceAll(image.ID(), "-", "")
	}
	return image.ID()
}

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
			"id": c.datacenterID(), "slug": strings.ToUpper(c.Name), "index": 1,
			"tier": 3, "certifications": []string{"ISO 27001"},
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
			"bootMode": i.BootMode, "isDefault": i.Default,
			"createdAt": imagesPublished, "updatedAt": imagesPublished.AddDate(0, 0, i.Build),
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
