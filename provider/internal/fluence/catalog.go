package fluence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A Cluster is a place to rent in.
type Cluster struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Location is empty only if Fluence says nowhere where the cluster is.
	Location Location `json:"location"`
	// DatacenterID and Datacenter are empty in the later API, which has no data centres.
	DatacenterID string     `json:"dcId"`
	Datacenter   Datacenter `json:"-"`
}

// A Location is a city.
type Location struct {
	CountryCode string `json:"countryCode"`
	CityCode    string `json:"cityCode"`
}

// A Datacenter is where a cluster stands.
type Datacenter struct {
	Location
	ID             string   `json:"id"`
	Slug           string   `json:"slug"`
	Tier           int64    `json:"tier"`
	Certifications []string `json:"certifications"`
}

// A Configuration is a size of VM.
type Configuration struct {
	ID          string   `json:"id"`
	Slug        string   `json:"slug"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	VCPU        int64    `json:"vcpu"`
	RAMGB       int64    `json:"ramGb"`
	Dedicated   bool     `json:"dedicated"`
	CPUFamilies []string `json:"cpuFamilies"`
	Tags        []string `json:"tags"`
}

// An Image is an operating system in the catalog.
type Image struct {
	ID           string `json:"id"`
	Slug         string `json:"slug"`
	Name         string `json:"name"`
	Distribution string `json:"distribution"`
	Username     string `json:"username"`
	BootMode     string `json:"bootMode"`
	IsDefault    bool   `json:"isDefault"`
	CreatedAt    string `json:"createdAt"`
	UpdatedAt    string `json:"updatedAt"`
}

// An UnknownImageError means that no image in the catalog has this ID or slug.
type UnknownImageError struct {
	Wanted string
	Slugs  []string
}

func (e *UnknownImageError) Error() string {
	if len(e.Slugs) == 0 {
		return "the catalog has no images"
	}
	slugs := strings.Join(e.Slugs, ", ")
	return fmt.Sprintf("the catalog has no image with the ID or slug %q; its slugs are %s", e.Wanted, slugs)
}

// Clusters lists the clusters. The later API gives each a location, and specification 0.14.0
// the ID of a data centre, whose location is then used.
func (c *Client) Clusters(ctx context.Context) ([]Cluster, error) {
	shared, err := catalog[Cluster](ctx, c, "/v3/clusters")
	if err != nil {
		return nil, err
	}
	clusters := slices.Clone(shared)
	if !slices.ContainsFunc(clusters, func(cluster Cluster) bool { return cluster.DatacenterID != "" }) {
		return clusters, nil
	}
	datacenters, err := catalog[Datacenter](ctx, c, "/v3/datacenters")
	if err != nil && !hasStatus(err, http.StatusNotFound) {
		return nil, err
	}
	for i, cluster := range clusters {
		for _, datacenter := range datacenters {
			if SameID(datacenter.ID, cluster.DatacenterID) {
				clusters[i].Datacenter = datacenter
				clusters[i].Location = cmp.Or(cluster.Location, datacenter.Location)
			}
		}
	}
	return clusters, nil
}

// Configurations lists every size, also those that cannot be rented. Callers must not modify the result.
func (c *Client) Configurations(ctx context.Context) ([]Configuration, error) {
	return catalog[Configuration](ctx, c, "/v3/configurations")
}

// Images lists the catalog's images. Callers must not modify the result.
func (c *Client) Images(ctx context.Context) ([]Image, error) {
	return catalog[Image](ctx, c, "/v3/images")
}

// DefaultImage returns the image that Fluence boots unless told otherwise.
func (c *Client) DefaultImage(ctx context.Context) (Image, error) {
	images, err := c.Images(ctx)
	if i := slices.IndexFunc(images, func(image Image) bool { return image.IsDefault }); i >= 0 {
		return images[i], nil
	}
	return Image{}, cmp.Or(err, errors.New("the catalog has no default image: name one"))
}

// FindImage looks an image up by its ID or slug, in any letter case. A miss is an *UnknownImageError.
func (c *Client) FindImage(ctx context.Context, idOrSlug string) (Image, error) {
	images, err := c.Images(ctx)
	if err != nil {
		return Image{}, err
	}
	miss := &UnknownImageError{Wanted: trim(idOrSlug)}
	for _, image := range images {
		if SameID(image.ID, miss.Wanted) || strings.EqualFold(image.Slug, miss.Wanted) {
			return image, nil
		}
		miss.Slugs = append(miss.Slugs, image.Slug)
	}
	return Image{}, miss
}
