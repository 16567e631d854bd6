package sandbox

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/shopspring/decimal"
)

type storage struct {
	record
	gigabytes  int
	replicated bool
	// source is nil for a data disk.
	source *source
	// vm holds the disk. It can do so for a moment after the disk has stopped showing it.
	vm *vm
}

func minGigabytes(boot bool) int {
	if boot {
		return 25
	}
	return 1
}

func (s *Sandbox) storageView(d *storage) doc {
	view := doc{
		"id": d.id, "clusterId": d.cluster, "name": d.name, "storageType": "NVME", "status": d.status,
		"volumeGb": d.gigabytes, "replicated": d.replicated, "attachedVmIds": []string{}, "bootMode": nil, "imageId": nil,
		"createdAt": d.created, "updatedAt": d.updated, "readySince": d.readySince,
	}
	if d.vm != nil && d.vm.hasDisk(d) && (!s.strict || !d.vm.leaving()) {
		view["attachedVmIds"] = []string{d.vm.id}
	}
	if d.source != nil {
		view["bootMode"] = d.source.bootMode
		if d.source.image != nil {
			view["imageId"] = s.imageID(*d.source.image)
		}
	}
	return view
}

func (s *Sandbox) storageHourly(d *storage) decimal.Decimal {
	return s.clusterOf(&d.record).storagePrice(d.gigabytes, d.replicated)
}

// rentStorage turns a draft into a disk that is billed.
func (s *Sandbox) rentStorage(d *storage) {
	s.ledger.charge(d.id, s.storageHourly(d))
	s.materialize(&d.record)
}

func (s *Sandbox) retireStorage(d *storage) {
	s.ledger.stop(d.id)
	s.storages.retire(d, statusRemoved, s.strict)
	s.eraseDisk(d)
}

func (s *Sandbox) listStorages(r *request) (any, error) {
	storageType, onlyFree := r.param("storageType").enum("HDD", "SSD", "NVME"), r.param("excludeAttached").boolean()
	keep := func(d *storage) bool { return matches(storageType, "NVME") && (!onlyFree || d.vm == nil) }
	return list(s, r, &s.storages, storageStatuses, keep, s.storageView)
}

func (s *Sandbox) getStorage(r *request) (any, error) {
	d, err := s.storages.find(r.target)
	if err != nil {
		return nil, err
	}
	return s.storageView(d), nil
}

func (s *Sandbox) createStorage(r *request) (any, error) {
	body := r.body.object("clusterId", "name", "storageType", "volumeGb", "replicated", "source")
	body.need("storageType").enum("NVME")
	cluster, err := s.cluster(body.need("clusterId").id())
	d := &storage{
		record:     newRecord(body.need("name").name(), cluster.ID(), statusDraft),
		gigabytes:  body.need("volumeGb").gigabytes(minGigabytes(body.field("source").present)),
		replicated: body.need("replicated").boolean(),
		source:     s.readSource(body.field("source")),
	}
	if err := cmp.Or(r.invalid(), err, s.ledger.checkFunds(s.storageHourly(d))); err != nil {
		return nil, err
	}
	if d.gigabytes > cluster.maxVolumeGB() {
		return nil, unprocessable("unprocessable_entity", "cluster %s has no room for %d GB", cluster.Name, d.gigabytes)
	}
	s.rentStorage(s.storages.add(d))
	return current(d, s.storageView), nil
}

func (s *Sandbox) updateStorage(r *request) (any, error) {
	d, err := s.storages.find(r.target)
	if err != nil {
		return nil, err
	}
	return s.patchStorage(r, d)
}

func (s *Sandbox) patchStorage(r *request, d *storage) (any, error) {
	body := r.body.patch("name", "volumeGb")
	name, resize := body.field("name").name(), body.field("volumeGb").present
	gigabytes := body.field("volumeGb").gigabytes(minGigabytes(d.source != nil))
	switch err := r.invalid(); {
	case err != nil:
		return nil, err
	case d.gone():
		return nil, notFound(string(KindStorage), d.id)
	case d.leaving():
		return nil, errRemovalInProgress(d)
	case resize && d.status == statusDraft:
		d.gigabytes = gigabytes
	case resize:
		if err := s.grow(d, gigabytes); err != nil {
			return nil, err
		}
	}
	d.rename(name)
	return s.storageView(d), nil
}

func (s *Sandbox) grow(d *storage, gigabytes int) error {
	switch {
	case gigabytes == d.gigabytes && !s.strict:
		return nil
	case gigabytes <= d.gigabytes:
		return unprocessable("unprocessable_entity", "disk %s has %d GB and can only grow", d.name, d.gigabytes).
			at("volumeGb", "must_grow")
	case d.status != statusReady:
		return conflict("conflict", "disk %s is %s; try again", d.name, d.status)
	}
	d.gigabytes = gigabytes
	s.refreshGuests()
	s.ledger.charge(d.id, s.storageHourly(d))
	s.pass(&d.record, statusUpdating, s.step, func() {
		d.set(statusReady)
		if s.strict && d.vm != nil && d.vm.status != statusDraft {
			d.vm.restartRequired = true
		}
	})
	return nil
}

func errRemovalInProgress(d *storage) error {
	return conflict("storage_removal_in_progress", "disk %s is being removed", d.name)
}

func (s *Sandbox) deleteStorage(r *request) (any, error) {
	d, err := s.storages.find(r.target)
	switch {
	case err != nil:
		return nil, err
	case d.vm != nil:
		return nil, conflict("attached_to_vm", "disk %s is attached to VM %s", d.name, d.vm.name)
	case s.strict && d.status == statusRemoving:
		return nil, errRemovalInProgress(d)
	}
	err = s.remove(&d.record, func() { s.retireStorage(d) })
	return s.storageView(d), err
}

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
	case !isCanonical(u, text):
		return "must be in canonical form"
	}
	return ""
}

func isCanonical(u *url.URL, text string) bool {
	plainHost := u.Host == strings.ToLower(u.Host) && u.Port() != "443"
	plainPath := path.Clean(u.Path) == u.Path && !strings.Contains(text, " ")
	return plainHost && plainPath && u.String() == text
}
