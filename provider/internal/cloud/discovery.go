package cloud

import (
	"context"
	"fmt"
	"iter"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// Each kind of object in an account can be found by three types: a data source for one and a data source for many
// (discovery_data.go), and a list resource (discovery_list.go). discovery_kinds.go says what differs between kinds.

// A discoverable is a kind of object. T is the API's object, and M is its model in the data sources.
type discoverable[T accountObject, M fmt.Stringer] struct {
	// typeName follows "cloudless_", and is that of the resource too. With an "s" it names the data source for many.
	typeName string
	noun     string
	// results are the attributes of M, other than those of foundObject.
	results map[string]schema.Attribute
	// keys describes, by name, the string attributes of M that find one object, as its ID and name do.
	keys map[string]string

	each func(*fluence.Client, context.Context) iter.Seq2[T, error]
	// attached is set for the kinds that can be attached to a VM.
	attached func(T) bool
	describe func(T) M
	// complete, if set, adds to a description what takes further requests.
	complete func(context.Context, *fluence.Client, T, *M) error
	// observe fills in the resource's state as an import would. The state has only the ID before.
	observe func(context.Context, *fluence.Client, T, *tfsdk.Resource) diag.Diagnostics
}

type accountObject interface{ Common() fluence.Object }

var discoverableKinds = []interface {
	newFinder() datasource.DataSource
	newLister() datasource.DataSource
	newListResource() list.ListResource
}{&vmKind, &storageKind, &publicIPKind, &securityGroupKind, &vpcKind}

// A filter chooses objects for the data source for many and for the list resource. Its zero value chooses those that
// exist.
type filter struct {
	names, clusterIDs, statuses []string
	nameRegex                   *regexp.Regexp
	attached                    *bool
}

// A filterArgument is an argument of a filter, in the terms that the schemas of data sources and lists share.
type filterArgument struct {
	description string
	validators  []validator.List
}

var (
	anyTextRule = must("text", func(string) bool { return true })
	statusRule  = must(`a status, such as "launched", "ready" or "failed"`, func(s string) bool {
		// One status, softRebooting, is not in lower case.
		return fluence.Status(s).Recognised() || fluence.Status(strings.ToLower(strings.TrimSpace(s))).Recognised()
	})
	regexRule rule = func(s string) error {
		_, err := regexp.Compile(s)
		return err
	}

	// filterLists are the arguments that list alternatives.
	filterLists = map[string]filterArgument{
		"names":       {"Only those with one of these names. Letter case is ignored.", anyTextRule.each()},
		"cluster_ids": {"Only those in one of these clusters.", idRule.each()},
		"statuses": {
			"Only those with one of these statuses, such as `failed`. Without it, drafts and what is being removed " +
				"are left out.",
			statusRule.each(),
		},
	}
)

const (
	nameRegexDescription = "Only those whose name has a match of this regular expression, such as `^web-`."
	attachedDescription  = "`true` for only those that a VM has, `false` for only those that none has."
	filterDescription    = " An argument that is left out or empty lets all through."
)

func (k *discoverable[T, M]) readFilter(ctx context.Context, config tfsdk.Config, diags *diag.Diagnostics) filter {
	var f filter
	var pattern types.String
	diags.Append(config.GetAttribute(ctx, path.Root("names"), &f.names)...)
	diags.Append(config.GetAttribute(ctx, path.Root("cluster_ids"), &f.clusterIDs)...)
	diags.Append(config.GetAttribute(ctx, path.Root("statuses"), &f.statuses)...)
	diags.Append(config.GetAttribute(ctx, path.Root("name_regex"), &pattern)...)
	if k.attached != nil {
		diags.Append(config.GetAttribute(ctx, path.Root("attached"), &f.attached)...)
	}
	var err error
	f.nameRegex, err = regexp.Compile(pattern.ValueString())
	failed(diags, "read name_regex", err)
	return f
}

func (k *discoverable[T, M]) passes(f filter, item T) bool {
	o := item.Common()
	switch {
	case len(f.statuses) == 0 && !o.Status.Exists():
		return false
	case f.nameRegex != nil && !f.nameRegex.MatchString(o.Name):
		return false
	case f.attached != nil && *f.attached != k.attached(item):
		return false
	}
	return passesAny(f.names, o.Name) && passesAny(f.clusterIDs, o.ClusterID) && passesAny(f.statuses, string(o.Status))
}
