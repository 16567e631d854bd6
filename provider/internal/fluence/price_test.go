package fluence_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// shop returns a strict sandbox, whose call for all clusters leaves out the first one, and a client of it.
func shop(t *testing.T) (*sandboxtest.Cloud, *fluence.Client) {
	t.Helper()
	cloud := sandboxtest.Start(t, sandboxtest.Options{Strict: true})
	client, err := fluence.New(fluence.Config{Endpoint: cloud.URL, APIKey: sandboxtest.APIKey})
	testenv.Must(t, err)
	return cloud, client
}

func offerNames(t *testing.T, client *fluence.Client) (names string, skipped []error) {
	t.Helper()
	clusters, err := client.Clusters(t.Context())
	testenv.Must(t, err)
	offers, skipped, err := client.Offers(t.Context(), clusters)
	testenv.Must(t, err)
	for _, o := range offers {
		names += fmt.Sprintf("%s/%s ", o.Cluster.Name, o.Configuration.Slug)
	}
	return names, skipped
}

func TestOffersAreRentablePricedAndCheapestFirst(t *testing.T) {
	t.Parallel()
	cloud, client := shop(t)
	cloud.EditCatalog(func(c *sandbox.Catalog) {
		for i := range 150 {
			c.Clusters = append(c.Clusters, sandbox.Cluster{Name: fmt.Sprint("dear-", i), Country: "CH", Markup: 100000})
		}
	})
	names, skipped := offerNames(t, client)
	const first = "de-fra-1/cpu-shared-2vcpu-2gb us-nyc-1/cpu-shared-2vcpu-2gb us-sjc-1/cpu-shared-2vcpu-2gb pl-waw-1/cpu-shared-3vcpu-4gb "
	if !strings.HasPrefix(names, first) || !strings.Contains(names, "dear-149/") || strings.Contains(names, "64vcpu") || len(skipped) > 0 {
		t.Errorf("offers %.400s, skipped %v", names, skipped)
	}
	cloud.ResetRequests()
	if offerNames(t, client); cloud.Count("") > 0 {
		t.Errorf("the catalog was read again: %v", cloud.Requests())
	}
}

func TestAClusterThatDoesNotReportIsSkippedByName(t *testing.T) {
	t.Parallel()
	cloud, client := shop(t)
	cloud.Inject(sandboxtest.Fault{Kind: sandboxtest.NotFound, Operation: "GET /v3/clusters/{cluster_id}/resources", Times: 99})
	if names, skipped := offerNames(t, client); !strings.HasPrefix(names, "us-nyc-1/") || !strings.Contains(fmt.Sprint(skipped), "de-fra-1") {
		t.Errorf("offers %.100s, skipped %v", names, skipped)
	}
}

func TestEstimatesNeedNothingToExistAndAreShared(t *testing.T) {
	t.Parallel()
	cloud, client := shop(t)
	catalog := sandbox.DefaultCatalog()
	spec := fluence.EstimateSpec{ClusterID: catalog.Clusters[0].ID(), ConfigurationID: catalog.Sizes[0].ID()}
	expect := func(want string) {
		t.Helper()
		estimate, err := client.Estimate(t.Context(), spec)
		if got := fluence.Monthly(estimate.Total).String(); err != nil || got != want {
			t.Errorf("%+v: %s a month with error %v, want %s", spec, got, err, want)
		}
	}
	// 730 hours of 0.0147 for the VM and 25 GB at 0.00011.
	expect("12.7385")
	expect("12.7385")
	if n := cloud.Count("POST /v3/vm-estimates"); n != 1 {
		t.Errorf("%d requests for two like estimates", n)
	}

	subnet, err := client.FindDefaultSubnet(t.Context(), spec.ClusterID)
	testenv.Must(t, err)
	cloud.SetStatus(subnet.ID, "removing")
	expect("12.7385")
	spec.Public = true
	expect("15.6585")
	if made := cloud.Objects(); len(made) > 0 {
		t.Errorf("an estimate made %v", made)
	}
}
