package sandbox_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestMalformedRequestsAreRefusedWithTheirField(t *testing.T) {
	image := func(url string) string {
		return `POST vms {"bootDisk":{"kind":"new","source":{"type":"http","bootMode":"EFI","url":"` + url + `"}}}`
	}
	underBothReadings(t, func(a account) {
		vpc := a.vpc("own")
		for call, want := range map[string]string{
			`POST vpcs {"name":"a"}`:                                     "400 clusterId required",
			`POST vpcs {"Name":"a"}`:                                     "400 Name unknown_field",
			`POST vpcs {`:                                                "400 JSON",
			`PATCH vpcs/` + vpc + ` {}`:                                  `400 "$" empty_patch`,
			`PATCH vpcs/` + vpc + ` {"name":null}`:                       "400 name",
			`PATCH vpcs/` + vpc + ` {"name":"a-"}`:                       "400 name",
			`PATCH vpcs/` + vpc + ` ` + strings.Repeat(" ", 1<<20+1):     "413 bad_request",
			`POST vms ` + strings.Repeat(" ", 1<<20+1):                   "413 payload_too_large",
			`POST vms null`:                                              `400 "type":"field"`,
			`POST vms {"bootDisk":{"kind":"new","volumeGb":24}}`:         "400 bootDisk.volumeGb",
			`POST vms {"dataDisks":[{"kind":"new","volumeGb":1.5}]}`:     "400 dataDisks[0].volumeGb",
			`POST vms {"cloudInit":"` + strings.Repeat("é", 8193) + `"}`: "400 cloudInit",
			`POST vms {"sshKeyIds":["` + vpc + `"]}`:                     "404 ssh_key",
			`POST ssh-keys {"name":"a","publicKey":"ssh-rsa AAAA"}`:      "400 publicKey",
			image("http://example.org/a.img"):                            "400 HTTPS",
			image("https://me@example.org/a.img"):                        "400 credentials",
			image("https://example.org/a.iso"):                           "400 .qcow2",
			image("https://example.org/b/../a.img"):                      "400 canonical",
			"GET vms/nonsense":                                           "400 vm_id",
			"GET vms?status=draft":                                       "400 unknown_parameter",
			"GET vms?statuses[0]=ready":                                  "400 statuses[0]",
			"GET vpcs?name=" + strings.Repeat("_", 257):                  "400 name",
			"GET vpcs?perPage=201":                                       "400 perPage",
			"GET vpcs?ids=" + vpc + "&ids=" + vpc:                        "400 repeated",
			"GET vpcs?ids=" + vpc:                                        a.either("200 own", "400 ids"),
			"GET vpcs/" + vpc:                                            "404 operation",
		} {
			a.answers(want, "%s", call)
		}
		if objects := a.Objects(); len(objects) != 1 {
			a.t.Errorf("a refused request made something: %v", objects)
		}
	})
}

func TestAnyKeyIsAcceptedButOneIsNeeded(t *testing.T) {
	underReading(t, false, func(a account) {
		a.replied(a.Try("GET", "/v3/vms", "", "X-API-KEY: "), "401 unauthorized")
		a.replied(a.Try("GET", "/v3/account", "", "X-API-KEY: ", "Authorization: Bearer x"), "200 vms:write")
		a.replied(a.Try("GET", "/v3/service/status", "", "X-API-KEY: "), "200")
	})
}

func TestAnIdempotencyKeyReplaysItsFirstResult(t *testing.T) {
	const key = "Idempotency-Key: k-1"
	underBothReadings(t, func(a account) {
		for path, body := range map[string]string{
			"/v3/vms":        `{"name":"%s"}`,
			"/v3/public-ips": `{"name":"%s","addressType":"V4","clusterId":"` + cluster + `"}`,
		} {
			create := func(name, want string) {
				a.t.Helper()
				a.replied(a.Try("POST", path, fmt.Sprintf(body, name), key), want)
			}
			first := a.Try("POST", path, fmt.Sprintf(body, "a"), key)
			id := document{first.Fields}.at("id")
			if a.strict {
				create("a", "409 request_in_progress")
			}
			create("a", fmt.Sprint(first.Status, " ", id))
			create("b", "409 idempotency_conflict")
			a.Do("DELETE", path+"/"+id, "")
			a.settle()
			create("a", "410 idempotent_resource_gone")
		}
		a.replied(a.Try("POST", "/v3/vms", `{}`), "400 Idempotency-Key required")
		a.replied(a.Try("POST", "/v3/vms", `{}`, "Idempotency-Key: a b"), "400 Idempotency-Key")
		subnets := "/v3/vpcs/" + a.vpc("own") + "/subnets"
		a.replied(a.Try("POST", subnets, `{"name":"a","ipv4Cidr":"10.0.0.0/24"}`, key), "400 not_supported")

		vm := a.launch(`{}`)
		a.replied(a.Try("POST", "/v3/vms/"+vm+"/storages", `"`+a.disk()+`"`, key), "400 not_supported")
		terminate := func() string { return a.Try("POST", "/v3/vms/"+vm+"/terminate", "", key).Body }
		receipt := terminate()
		a.settle()
		terminate()
		a.equal(terminate(), receipt)
	})
}

func TestListsPageFilterAndSort(t *testing.T) {
	underBothReadings(t, func(a account) {
		var last string
		for i := range 205 {
			last = a.do(`POST public-ips {"clusterId":%q,"name":"ip-%d","addressType":"V4"}`, cluster, i).at("id")
		}
		a.settle()
		a.do("DELETE public-ips/%s", last)
		for query, want := range map[string]string{
			"":                                      "50",
			"perPage=200&page=2":                    "5",
			"page=99":                               "0",
			"name=IP-1_":                            a.either("10", "50"),
			"name=%25-20":                           a.either("1", "6"),
			"ids[0]=" + last:                        "1",
			"status[0]=removing":                    "1",
			"excludeStatus[0]=ready":                "1",
			"cityCode=WAW":                          "0",
			"addressType=V6":                        "0",
			"excludeAttached=true&page=5":           "5",
			"clusterId=" + catalog.Clusters[1].ID(): "0",
		} {
			a.equal(query+" "+a.do("GET public-ips?%s", query).at("items.#"), query+" "+want)
		}
		a.equal(a.do("GET public-ips").at("items.0.name"), a.either("ip-0", "ip-204"))
		a.equal(a.do("GET public-ips?sort=name&order=desc").at("items.0.name"), "ip-99")
		a.equal(a.do("GET public-ips?status[0]=removing").at("pagination.totalRecords"), a.either("1", "205"))
	})
}

func TestRemovedObjectsStayOrVanish(t *testing.T) {
	underBothReadings(t, func(a account) {
		first, second := a.disk(), a.disk()
		a.do("DELETE storages/%s", first)
		a.answers(a.either("200", "409 storage_removal_in_progress"), "DELETE storages/%s", first)
		a.settle()
		a.ready("DELETE storages/%s", second)
		a.answers(a.either("200 removed", "404"), "GET storages/%s", first)
		a.answers("200 removed", "GET storages/%s", second)
		a.answers(a.either("200", "404"), "DELETE storages/%s", second)
		a.equal(a.do("GET storages").at("items.#"), a.either("0", "1"))
	})
}

func TestAKeyIsKnownByItsMaterial(t *testing.T) {
	underBothReadings(t, func(a account) {
		create := `POST ssh-keys {"name":%q,"publicKey":"` + publicKey + ` %s"}`
		key := a.do(create, "me", "me@home")
		a.equal(key.at("publicKey"), publicKey+a.either(" me@home", ""))
		a.answers("409 conflict", create, "other", "me@work")
		a.do("DELETE ssh-keys/%s", key.at("id"))
		a.equal(a.do("GET ssh-keys").at("items.#"), "0")
		a.answers(a.either("201", "400 name"), create, "My Key", "")
	})
}

func TestTheCatalogAndItsPrices(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.answers(`200 "DE"`, "GET datacenters")
		a.answers("404", "GET clusters/%s/vm-offerings", cluster)
		a.equal(a.do("GET configurations?ids[0]=%s", catalog.Sizes[0].ID()).at("items.0.vcpu"), "2")
		a.equal(a.do("GET storage-types").at("items.0.minVolumeGb"), "25")
		a.equal(fmt.Sprint(len(a.do("GET images").at("items.0.id"))), a.either("36", "32"))
		ofAll := a.do("GET clusters/resources")
		a.equal(ofAll.at("resources."+cluster+".availableConfigurationIds.#"), a.either("11", "<nil>"))
		a.equal(a.do("GET clusters/%s/resources", catalog.Clusters[1].ID()).at("availableConfigurationIds.#"), "10")
		a.equal(a.do("GET prices/storage?clusterId=%s", cluster).at("items.1.priceInfo.pricePerHourPerQty"), "0.00022")
		a.equal(a.do("GET prices/public-ip").at("items.1.priceInfo.pricePerHourPerQty"), "0.0036")
		a.equal(a.do(`POST prices/cost {"secs":7200,"resources":[
			{"vm":{"resource_id":{"clusterId":%[1]q,"vmConfigurationId":%[2]q}}},
			{"publicIp":{"resource_id":{"clusterId":%[1]q,"addressType":"V4"}}},
			{"storage":{"volume_gb":10,"resource_id":{"clusterId":%[1]q,"storageType":"NVME","replicated":false}}}]}`,
			cluster, catalog.Sizes[0].ID()).at("totalCost"), "0.0396")

		unchanged := "If-None-Match: " + a.Try("GET", "/v3/prices/vm", "").Header.Get("ETag")
		a.replied(a.Try("GET", "/v3/prices/vm", "", unchanged), "304")
		a.EditCatalog(func(c *sandbox.Catalog) {
			c.Clusters = append(c.Clusters, sandbox.Cluster{Name: "de-ber-1", Country: "DE"})
		})
		a.replied(a.Try("GET", "/v3/prices/vm", "", unchanged), "200")
		a.equal(a.do("GET clusters").at("items.#")+a.do("GET subnets").at("items.#"), "55")
	})
}

func TestAFullClusterSaysSoAndRefuses(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.EditCatalog(func(c *sandbox.Catalog) {
			c.Clusters[0].OutOfAddresses = true
			c.Clusters[0].MaxVolumeGB = 30
		})
		a.answers(`200 "V4":0 "volumeGb":30`, "GET clusters/%s/resources", cluster)
		provision := func(want, spec string) {
			a.t.Helper()
			a.answers(want, "POST vms/%s/provision", a.do("POST vms %s", spec).at("id"))
		}
		provision("422 publicIpCapacity", `{"interfaces":[`+newPublic+`]}`)
		provision("422 storageCapacity", `{"bootDisk":{"kind":"new","volumeGb":31}}`)
		provision("200", `{"bootDisk":{"kind":"new","volumeGb":30}}`)
		a.answers("422 free", `POST public-ips {"clusterId":%q,"name":"a","addressType":"V4"}`, cluster)
		a.answers("422 room",
			`POST storages {"clusterId":%q,"name":"a","storageType":"NVME","volumeGb":31,"replicated":false}`, cluster)
	})
}

func TestTheLaterAPIHasItsOwnShapes(t *testing.T) {
	underOptions(t, sandboxtest.Options{LaterAPI: true}, func(a account) {
		clusters := a.do("GET clusters")
		a.equal(clusters.at("items.0.location.cityName")+clusters.at("items.0.dcId"), "Frankfurt<nil>")
		a.answers("404", "GET datacenters")
		a.answers(`200 "maxVolumeGb"`, "GET clusters/%s/resources", cluster)
		a.answers(`200 "currency":"USD" "unit"`, "GET prices/vm")

		// Of eleven sizes, one is sold out in this cluster and one has no price.
		offerings := a.do("GET clusters/%s/vm-offerings", catalog.Clusters[1].ID())
		a.equal(offerings.at("items.#"), "9")
		a.equal(offerings.at("items.0.configuration.slug"), "cpu-regular-2vcpu-4gb")
		a.equal(offerings.at("items.0.priceInfo.pricePerHourPerQty"), "0.01323")

		cost := `POST prices/cost {"resources":[{"storage":{%q:10,%q:
			{"clusterId":%q,"storageType":"NVME","replicated":false}}}]}`
		a.answers("200 0.0011", cost, "volumeGb", "resourceId", cluster)
		a.answers("400 resourceId", cost, "volume_gb", "resource_id", cluster)

		estimate := a.do("GET vms/%s/estimate", a.do(`POST vms {"interfaces":[%s]}`, newPublic).at("id"))
		a.equal(estimate.at("monthlyTotal")+" "+estimate.at("monthlyIncremental"), "15.6585 15.6585")
		a.equal(estimate.at("breakdown"), "map[publicIp:0.004 storage:0.00275 vm:0.0147]")

		subnets := "/v3/vpcs/" + a.vpc("own") + "/subnets"
		createSubnet := func() sandboxtest.Reply {
			return a.Try("POST", subnets, `{"name":"a","ipv4Cidr":"10.0.0.0/24"}`, "Idempotency-Key: k-1")
		}
		a.replied(createSubnet(), "200 "+document{createSubnet().Fields}.at("id"))

		key := a.do(`POST ssh-keys {"name":"agent","publicKey":%q}`, publicKey).at("id")
		testenv.Must(a.t, a.ManageKey(key, "agents"))
		a.answers(`200 "managedService":"agents"`, "GET ssh-keys")
		a.answers("409 read-only", "DELETE ssh-keys/%s", key)
	})
}
