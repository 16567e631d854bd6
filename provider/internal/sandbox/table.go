package sandbox

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A Kind is a type of object, spelt as the end of its Terraform type.
type Kind string

// The kinds of object in an account.
const (
	KindVM            Kind = "vm"
	KindStorage       Kind = "storage"
	KindPublicIP      Kind = "public_ip"
	KindVPC           Kind = "vpc"
	KindSubnet        Kind = "subnet"
	KindSecurityGroup Kind = "security_group"
	KindSSHKey        Kind = "ssh_key"
)

const maxPatternBytes = 256

type row interface {
	comparable
	base() *record
}

// A table holds the objects of one kind, oldest first.
type table[T row] struct {
	kind    Kind
	rows    []T
	byID    map[string]T
	retired int
}

func newTable[T row](kind Kind) table[T] { return table[T]{kind: kind, byID: map[string]T{}} }

func (t *table[T]) add(item T) T {
	t.rows = append(t.rows, item)
	t.byID[item.base().id] = item
	return item
}

func (t *table[T]) drop(item T) {
	delete(t.byID, item.base().id)
	t.rows = slices.DeleteFunc(t.rows, func(other T) bool { return other == item })
}

// retire gives an object its last status. Under the strict reading every other one vanishes instead.
func (t *table[T]) retire(item T, status string, strict bool) {
	item.base().set(status)
	t.retired++
	if strict && t.retired%2 == 1 {
		t.drop(item)
	}
}

// find returns an object in any status.
func (t *table[T]) find(id string) (T, error) {
	item, ok := t.byID[id]
	if !ok {
		return item, notFound(string(t.kind), id)
	}
	return item, nil
}

// live returns an object that is neither removed nor being removed.
func (t *table[T]) live(id string) (T, error) {
	item, err := t.find(id)
	if err == nil && item.base().leaving() {
		err = notFound(string(t.kind), id)
	}
	return item, err
}

// list answers a paged list. It applies the filters that lists share, and keep for the rest.
func list[T row](
	s *Sandbox, r *request, t *table[T], statuses []string, keep func(T) bool, view func(T) doc,
) (any, error) {
	shared := s.sharedFilter(r, statuses)
	page := r.param("page").integerOr(1, 1, 1<<53-1)
	perPage := r.param("perPage").integerOr(50, 1, 200)
	sortBy, order := r.param("sort").enum("createdAt", "name", "status"), r.param("order").enum("asc", "desc")
	if err := r.invalid(); err != nil {
		return nil, err
	}

	var found []T
	for _, item := range t.rows {
		if shared(item.base()) && (keep == nil || keep(item)) {
			found = append(found, item)
		}
	}
	switch sortBy {
	case "name":
		slices.SortStableFunc(found, func(a, b T) int { return cmp.Compare(a.base().name, b.base().name) })
	case "status":
		slices.SortStableFunc(found, func(a, b T) int { return cmp.Compare(a.base().status, b.base().status) })
	}
	if order == "desc" || (order == "" && s.strict) {
		slices.Reverse(found)
	}

	total := len(found)
	if s.strict {
		total = len(t.rows)
	}
	start := min((page-1)*perPage, len(found))
	return doc{
		"items": mapped(found[start:min(start+perPage, len(found))], view),
		"pagination": doc{
			"totalRecords": total, "filteredRecords": len(found), "totalPages": (len(found) + perPage - 1) / perPage,
			"currentPage": page, "perPage": perPage,
		},
	}, nil
}

func (s *Sandbox) sharedFilter(r *request, statuses []string) func(*record) bool {
	ids := map[string]bool{}
	for _, id := range r.param("ids").ids() {
		ids[id] = true
	}
	status := func(v value) string { return v.enum(statuses...) }
	wanted := mapped(append(r.paramList("status"), r.paramList("statuses")...), status)
	unwanted := mapped(r.paramList("excludeStatus"), status)
	cluster := r.param("clusterId").id()
	pattern := r.param("name").text()
	if len(pattern) > maxPatternBytes {
		r.param("name").refuse("is too long")
		pattern = ""
	}
	named := like(pattern, s.strict)
	showGone := s.strict || len(ids) > 0 || len(wanted) > 0

	return func(rec *record) bool {
		idFits := len(ids) == 0 || ids[rec.id]
		statusFits := (len(wanted) == 0 || slices.Contains(wanted, rec.status)) && !slices.Contains(unwanted, rec.status)
		visible := showGone || !rec.gone()
		return idFits && statusFits && visible && matches(cluster, rec.cluster) && named(rec.name)
	}
}

// like matches as SQL's ILIKE does, against the whole name or anywhere in it.
func like(pattern string, anywhere bool) func(string) bool {
	if pattern == "" {
		return func(string) bool { return true }
	}
	expr := strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\uFFFD")))
	if !anywhere {
		expr = "^" + expr + "$"
	}
	return regexp.MustCompile("(?is)" + expr).MatchString
}

// matches reports whether a value passes an optional filter.
func matches(filter, actual string) bool { return filter == "" || filter == actual }

// mapped converts each item. The result is never nil, so that it is written as [].
func mapped[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

func idsOf[T row](items []T) []string {
	return mapped(items, func(item T) string { return item.base().id })
}

// idOf gives the ID of an optional object, or null.
func idOf[T row](item T) any {
	var none T
	if item == none {
		return nil
	}
	return item.base().id
}
