package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
			{Name: "pl-waw-1", Country: "PL", CityCode: "WAW", City: "Warsaw", Markup: -10, SoldOut: []string{"cpu-shared-2vcpu-2gb"}},
			{Name: "us-nyc-1", Country: "US", CityCode: "NYC", City: "New York", Markup: 20},
			{Name: "us-sjc-1", Country: "US", CityCode: "SJC", City: "San Jose", Markup: 25, SoldOut: []string{"cpu-regular-16vcpu-32gb"}},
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
			{Slug: "ubuntu-24-04-x64", Name: "Ubuntu 24.04", Distribution: "Ubuntu", User: "ubuntu", BootMode: "EFI", Default: true},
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
