package deploy

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// Contents sums up a closure.
type Contents struct {
	// Size is that of all its paths' archives, in bytes.
	Size     int64
	versions map[string][]string
}

var (
	// Patches, sources and unit files have digits in their names, but no version.
	notAPackage  = regexp.MustCompile(`\.(patch|diff|drv|conf|service|socket|timer|target|mount|slice|rules|json|sh|pam|tar(\.\w+)?)$`)
	outputSuffix = regexp.MustCompile(`-(bin|lib|lib32|lib64|libgcc|dev|out|man|doc|devdoc|info|debug|static|data|getent|modules|modules-shrunk|terminfo)$`)
)

func newContents() *Contents { return &Contents{versions: map[string][]string{}} }

// LocalContents reads the closure of a path in the deployer's store.
func LocalContents(ctx context.Context, store nixstore.Store, path nixstore.Path) (*Contents, error) {
	closure, err := store.Closure(ctx, path)
	if err != nil {
		return nil, err
	}
	contents := newContents()
	for _, info := range closure {
		contents.add(info.Path, info.NarSize)
	}
	return contents, nil
}

// describe reads the closure beside the deployment, and returns the function that
// ends that. A system that only the host holds is read there at the end.
func (d *deployment) describe(ctx context.Context) (finish func()) {
	var reading sync.WaitGroup
	if d.local {
		reading.Go(func() { d.result.Contents, _ = LocalContents(ctx, d.Store, d.System) })
	}
	return func() {
		if reading.Wait(); d.local || d.result.Host == nil {
			return
		}
		if host, err := Inspect(ctx, d.conn, Question{ContentsOf: d.Action}); err == nil {
			d.result.Contents = host.Contents
		}
	}
}

func (c *Contents) add(path nixstore.Path, size int64) {
	c.Size += size
	name, version := path.Package()
	version = outputSuffix.ReplaceAllString(version, "")
	if version == "" || version[0] < '0' || version[0] > '9' || notAPackage.MatchString(version) {
		return
	}
	if !slices.Contains(c.versions[name], version) {
		c.versions[name] = append(c.versions[name], version)
	}
}

// Packages maps each name to its version, or to several joined by ", ". Paths without a version are left out.
func (c *Contents) Packages() map[string]string {
	packages := make(map[string]string, len(c.versions))
	for name, versions := range c.versions {
		packages[name] = strings.Join(slices.Sorted(slices.Values(versions)), ", ")
	}
	return packages
}
