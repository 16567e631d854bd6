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

type catalogTest func(t *testing.T, cloud *sandboxtest.Cloud, client *fluence.Client)

// underBothAPIs runs a test against strict sandboxes, whose call for all clusters leaves out the first one.
func underBothAPIs(t *testing.T, test catalogTest) {
	t.Parallel()
	for _, later := range []bool{false, true} {
		t.Run(fmt.Sprint("later=", later), func(t *testing.T) {
			cloud := sandboxtest.Start(t, sandboxtest.Options{Strict: true, LaterAPI: later})
			client, err := fluence.New(fluence.Config{Endpoint: cloud.URL, APIKey: sandboxtest.APIKey})
			testenv.Must(t, err)
			test(t, cloud, client)
		})
	}
}

func offerNames(t *testing.T, client *fluence.Client, needs fluence.Needs) (names string, skipped []error) {
	t.Helper()
	clusters, err := client.Clusters(t.Context())
	testenv.Must(t, err)
	offers, skipped, err := client.Offers(t.Context(), clusters, needs)
	testenv.Must(t, err)
	for _, o := range offers {
		names += fmt.Sprintf("%s/%s ", o.Cluster.Name, o.Configuration.Slug)
	}
	return names, skipped
}

func TestOffersAreRentablePricedAndCheapestFirst(t *testing.T) {
	underBothAPIs(t, func(t *testing.T, cloud *sandboxtest.Cloud, client *fluence.Client) {
		cloud.EditCatalog(func(c *sandbox.Catalog) {
			for i := range 150 {
				dear := sandbox.Cluster{Name: fmt.Sprint("dear-", i), Country: "CH", Markup: 100000}
				c.Clusters = append(c.Clusters, dear)
			}
		})
		names, skipped := offerNames(t, client, fluence.Needs{})
		const first = "de-fra-1/cpu-shared-2vcpu-2gb us-nyc-1/cpu-shared-2vcpu-2gb " +
			"us-sjc-1/cpu-shared-2vcpu-2gb pl-waw-1/cpu-shared-3vcpu-4gb "
		hasLastCluster, hasUnpriced := strings.Contains(names, "dear-149/"), strings.Contains(names, "64vcpu")
		if !strings.HasPrefix(names, first) || !hasLastCluster || hasUnpriced || len(skipped) > 0 {
			t.Errorf("offers %.400s, skipped %v", names, skipped)
		}
		cloud.ResetRequests()
		if offerNames(t, client, fluence.Needs{}); cloud.Count("") > 0 {
			t.Errorf("the catalog was read again: %v", cloud.Requests())
		}
	})
}

func TestAClusterThatDoesNotReportIsSkippedByName(t *testing.T) {
	underBothAPIs(t, func(t *testing.T, cloud *sandboxtest.Cloud, client *fluence.Client) {
		const operation = "GET /v3/clusters/{cluster_id}/resources"
		cloud.Inject(sandboxtest.Fault{Kind: sandboxtest.NotFound, Operation: operation, Times: 99})
		names, skipped := offerNames(t, client, fluence.Needs{})
		if !strings.HasPrefix(names, "us-nyc-1/") || !strings.Contains(fmt.Sprint(skipped), "de-fra-1") {
			t.Errorf("offers %.100s, skipped %v", names, skipped)
		}
	})
}

func TestEstimatesNeedNothingToExistAndAreShared(t *testing.T) {
	underBothAPIs(t, func(t *testing.T, cloud *sandboxtest.Cloud, client *fluence.Client) {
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
	})
}

func TestClustersHaveALocation(t *testing.T) {
	underBothAPIs(t, func(t *testing.T, _ *sandboxtest.Cloud, client *fluence.Client) {
		clusters, err := client.Clusters(t.Context())
		testenv.Must(t, err)
		if got := clusters[1].Location; got != (fluence.Location{CountryCode: "PL", CityCode: "WAW"}) {
			t.Errorf("%s is in %v", clusters[1].Name, got)
		}
	})
}

func TestOffersNeedAnAddressAndDiskSpace(t *testing.T) {
	underBothAPIs(t, func(t *testing.T, cloud *sandboxtest.Cloud, client *fluence.Client) {
		cloud.EditCatalog(func(c *sandbox.Catalog) {
			c.Clusters, c.Sizes = c.Clusters[:2], c.Sizes[:1]
			c.Clusters[0].OutOfAddresses = true
			c.Clusters[1].MaxVolumeGB = 40
		})
		for needs, want := range map[fluence.Needs]string{
			{}:                           "pl-waw-1 de-fra-1 ",
			{PublicIP: true, DiskGB: 40}: "pl-waw-1 ",
			{DiskGB: 41}:                 "de-fra-1 ",
			{ReplicatedDiskGB: 41}:       "de-fra-1 ",
			{PublicIP: true, DiskGB: 41}: "",
		} {
			names, _ := offerNames(t, client, needs)
			if got := strings.ReplaceAll(names, "/cpu-regular-2vcpu-4gb", ""); got != want {
				t.Errorf("%+v is offered %q, want %q", needs, got, want)
			}
		}
	})
}
