package sandbox

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

const maxURLBytes = 16384

var imageSuffixes = []string{".qcow2", ".img", ".raw", ".raw.xz", ".raw.gz", ".img.xz", ".img.gz"}

// A source is what a boot disk is made from: an image of the catalog, or a URL, which is never fetched.
type source struct {
	image         *Image
	url, bootMode string
}

func catalogSource(image Image) *source { return &source{image: &image, bootMode: image.BootMode} }

// readSource returns nil for an absent source.
func (s *Sandbox) readSource(v value) *source {
	if !v.present {
		return nil
	}
	if v.need("type").enum("catalog", "http") == "catalog" {
		id := v.object("type", "imageId").need("imageId")
		image, err := findEntry(s.catalog.Images, "image", id.id())
		if err != nil {
			id.refuse("no such image")
		}
		return catalogSource(image)
	}
	link := v.object("type", "url", "bootMode").need("url")
	if problem := imageURLProblem(link.text()); problem != "" {
		link.refuse(problem)
	}
	return &source{url: link.text(), bootMode: v.need("bootMode").enum("BIOS", "EFI")}
}

func imageURLProblem(text string) string {
	u, err := url.Parse(text)
	switch {
	case len(text) > maxURLBytes:
		return "must be at most 16384 bytes"
	case err != nil || !strings.HasPrefix(text, "https://") || u.Hostname() == "":
		return "must be an HTTPS URL"
	case u.User != nil || strings.Contains(text, "#"):
		return "must have no credentials or fragment"
	case !slices.ContainsFunc(imageSuffixes, func(suffix string) bool { return strings.HasSuffix(u.Path, suffix) }):
		return "must end in one of " + strings.Join(imageSuffixes, " ")
	case u.String() != text || strings.Contains(text, " ") || u.Host != strings.ToLower(u.Host) || u.Port() == "443" || path.Clean(u.Path) != u.Path:
		return "must be in canonical form"
	}
	return ""
}
