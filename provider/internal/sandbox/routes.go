package sandbox

import (
	"net/http"
	"slices"
	"strings"
)

// A route is one operation of the API.
type route struct {
	pattern string
	handle  func(*Sandbox, *request) (any, error)
	status  int
	scopes  string
	traits  trait
	// params names the query parameters; an array's name ends in [].
	params string
}

type trait uint

const (
	anonymous trait = 1 << iota
	hasBody
	optionalBody
	takesKey
	needsKey
	// rejectsKey holds for specification 0.14.0. In the later API such an operation takes a key.
	rejectsKey
	vmEnvelope
	earlierOnly
	laterOnly
)

// BillPath is the one path that Fluence lacks. A GET of it gives a Bill.
const BillPath = "/sandbox/bill"

const (
	paged  = "ids[] page perPage "
	sorted = "name status[] excludeStatus[] excludeAttached sort order "
)

var routes = []*route{
	{"GET " + BillPath, (*Sandbox).getBill, 200, "", anonymous, ""},
	{"GET /v3/service/status", (*Sandbox).getServiceStatus, 200, "", anonymous, ""},
	{"GET /v3/account", (*Sandbox).getAccount, 200, "account:read", 0, ""},
	{"GET /v3/account/balances", (*Sandbox).listBalances, 200, "account:read", 0, "entitlementKey"},

	{"GET /v3/clusters", (*Sandbox).listClusters, 200, "clusters:read", 0, ""},
	{"GET /v3/clusters/resources", (*Sandbox).listClusterResources, 200, "clusters:read", 0, "clusterIds[]"},
	{"GET /v3/clusters/{cluster_id}/resources", (*Sandbox).getClusterResources, 200, "clusters:read", 0, ""},
	{
		"GET /v3/clusters/{cluster_id}/vm-offerings", (*Sandbox).listOfferings, 200,
		"clusters:read vm:list prices:read", laterOnly, "",
	},
	{"GET /v3/datacenters", (*Sandbox).listDatacenters, 200, "clusters:read", earlierOnly, ""},
	{"GET /v3/configurations", (*Sandbox).listConfigurations, 200, "vm:list", 0, "ids[]"},
	{"GET /v3/images", (*Sandbox).listImages, 200, "", 0, ""},
	{"GET /v3/storage-types", (*Sandbox).listStorageTypes, 200, "storage:read", 0, ""},

	{"GET /v3/prices/vm", (*Sandbox).listVMPrices, 200, "prices:read", 0, "clusterId"},
	{"GET /v3/prices/storage", (*Sandbox).listStoragePrices, 200, "prices:read", 0, "clusterId"},
	{"GET /v3/prices/public-ip", (*Sandbox).listAddressPrices, 200, "prices:read", 0, "clusterId"},
	{"POST /v3/prices/cost", (*Sandbox).calculateCost, 200, "prices:read", hasBody, ""},
	{"POST /v3/vm-estimates", (*Sandbox).estimateSpec, 200, "prices:read", hasBody | vmEnvelope, ""},
	{"GET /v3/vms/{vm_id}/estimate", (*Sandbox).estimateVM, 200, "vms:read prices:read", vmEnvelope, ""},

	{"GET /v3/ssh-keys", (*Sandbox).listKeys, 200, "ssh_key:list", 0, paged},
	{"POST /v3/ssh-keys", (*Sandbox).createKey, 201, "ssh_key:create", hasBody, ""},
	{"DELETE /v3/ssh-keys/{ssh_key_id}", (*Sandbox).deleteKey, 200, "ssh_key:remove", 0, ""},

	{"GET /v3/vpcs", (*Sandbox).listVPCs, 200, "vpc:read", 0, paged + "name status clusterId"},
	{"POST /v3/vpcs", (*Sandbox).createVPC, 200, "vpc:write", hasBody | takesKey, ""},
	{"PATCH /v3/vpcs/{vpc_id}", (*Sandbox).updateVPC, 200, "vpc:write", hasBody, ""},
	{"DELETE /v3/vpcs/{vpc_id}", (*Sandbox).deleteVPC, 200, "vpc:write", 0, ""},

	{"GET /v3/subnets", (*Sandbox).listSubnets, 200, "subnet:read", 0, paged + "name status vpcId"},
	{"POST /v3/vpcs/{vpc_id}/subnets", (*Sandbox).createSubnet, 200, "subnet:write", hasBody | rejectsKey, ""},
	{"PATCH /v3/subnets/{subnet_id}", (*Sandbox).updateSubnet, 200, "subnet:write", hasBody, ""},
	{"DELETE /v3/subnets/{subnet_id}", (*Sandbox).deleteSubnet, 200, "subnet:write", 0, ""},
	{"POST /v3/subnets/{subnet_id}/default", (*Sandbox).setDefaultSubnet, 200, "subnet:write", 0, ""},

	{
		"GET /v3/security-groups", (*Sandbox).listGroups, 200, "security_groups:read", 0,
		paged + "name status clusterId vpcId",
	},
	{"POST /v3/security-groups", (*Sandbox).createGroup, 200, "security_groups:write", hasBody | takesKey, ""},
	{"PATCH /v3/security-groups/{security_group_id}", (*Sandbox).updateGroup, 200, "security_groups:write", hasBody, ""},
	{"DELETE /v3/security-groups/{security_group_id}", (*Sandbox).deleteGroup, 200, "security_groups:write", 0, ""},

	{"GET /v3/storages", (*Sandbox).listStorages, 200, "storage:read", 0, paged + sorted + "storageType"},
	{"POST /v3/storages", (*Sandbox).createStorage, 200, "storage:write", hasBody | takesKey, ""},
	{"GET /v3/storages/{storage_id}", (*Sandbox).getStorage, 200, "storage:read", 0, ""},
	{"PATCH /v3/storages/{storage_id}", (*Sandbox).updateStorage, 200, "storage:write", hasBody, ""},
	{"DELETE /v3/storages/{storage_id}", (*Sandbox).deleteStorage, 200, "storage:write", 0, ""},

	{
		"GET /v3/public-ips", (*Sandbox).listAddresses, 200, "public_ip:read", 0,
		paged + sorted + "clusterId datacenterId cityCode addressType",
	},
	{"POST /v3/public-ips", (*Sandbox).createAddress, 200, "public_ip:write", hasBody | takesKey, ""},
	{"PATCH /v3/public-ips/{public_ip_id}", (*Sandbox).updateAddress, 200, "public_ip:write", hasBody, ""},
	{"DELETE /v3/public-ips/{public_ip_id}", (*Sandbox).deleteAddress, 200, "public_ip:write", 0, ""},

	{"GET /v3/vms", (*Sandbox).listVMs, 200, "vms:read", vmEnvelope, paged + "name statuses[] clusterId"},
	{"POST /v3/vms", (*Sandbox).createVM, 201, "vms:write", optionalBody | needsKey | vmEnvelope, ""},
	{"GET /v3/vms/{vm_id}", (*Sandbox).getVM, 200, "vms:read", vmEnvelope, ""},
	{"PATCH /v3/vms/{vm_id}", (*Sandbox).updateVM, 200, "vms:write", hasBody | vmEnvelope, ""},
	{"DELETE /v3/vms/{vm_id}", (*Sandbox).discardVM, 204, "vms:write", vmEnvelope, ""},
	{"POST /v3/vms/{vm_id}/provision", (*Sandbox).provisionVM, 200, "vms:write", vmEnvelope, ""},
	{"POST /v3/vms/{vm_id}/restart", (*Sandbox).restartVM, 200, "vms:write", vmEnvelope, ""},
	{"POST /v3/vms/{vm_id}/softreboot", (*Sandbox).softRebootVM, 200, "vms:write", vmEnvelope, ""},
	{"POST /v3/vms/{vm_id}/terminate", (*Sandbox).terminateVM, 202, "vms:write", needsKey | vmEnvelope, ""},
	{"POST /v3/vms/{vm_id}/vm-api-access-token", (*Sandbox).issueConsoleToken, 200, "vms:write", 0, ""},
	{"POST /v3/vms/{vm_id}/cluster", (*Sandbox).moveVM, 200, "vms:write", hasBody, ""},
	{"PUT /v3/vms/{vm_id}/cloud-init", (*Sandbox).setUserData, 200, "vms:write", hasBody, ""},
	{"DELETE /v3/vms/{vm_id}/cloud-init", (*Sandbox).setUserData, 200, "vms:write", 0, ""},
	{"PUT /v3/vms/{vm_id}/ssh-keys", (*Sandbox).replaceVMKeys, 200, "vms:write", hasBody, ""},

	{"POST /v3/vms/{vm_id}/boot-disk", (*Sandbox).replaceBootDisk, 200, "vms:write", hasBody | takesKey, ""},
	{"POST /v3/vms/{vm_id}/storages", (*Sandbox).addDataDisk, 200, "vms:write", hasBody | takesKey, ""},
	{"PATCH /v3/vms/{vm_id}/storages/{storage_id}", (*Sandbox).updateDraftDisk, 200, "vms:write", hasBody, ""},
	{"DELETE /v3/vms/{vm_id}/storages/{storage_id}", (*Sandbox).removeDisk, 204, "vms:write", 0, ""},

	{"GET /v3/vms/{vm_id}/interfaces", (*Sandbox).listInterfaces, 200, "vms:read", 0, ""},
	{"POST /v3/vms/{vm_id}/interfaces", (*Sandbox).addInterface, 200, "vms:write", hasBody, ""},
	{"PATCH /v3/vms/{vm_id}/interfaces/{interface_id}", (*Sandbox).updateInterface, 200, "vms:write", hasBody, ""},
	{"DELETE /v3/vms/{vm_id}/interfaces/{interface_id}", (*Sandbox).removeInterface, 204, "vms:write", 0, ""},
	{"POST /v3/vms/{vm_id}/interfaces/{interface_id}/default", (*Sandbox).setDefaultInterface, 200, "vms:write", 0, ""},
}

// routeHandler is registered with the mux, which lets Operation look a route up without serving it.
type routeHandler struct {
	sandbox *Sandbox
	route   *route
}

func (h routeHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.sandbox.serve(h.route, w, r)
}

// offeredRoutes returns the operations as they are in the API version that this sandbox serves.
func (s *Sandbox) offeredRoutes() []*route {
	absent := laterOnly
	if s.later {
		absent = earlierOnly
	}
	var offered []*route
	for _, listed := range routes {
		rt := *listed
		if s.later && rt.traits&rejectsKey != 0 {
			rt.traits = rt.traits&^rejectsKey | takesKey
		}
		if rt.traits&absent == 0 {
			offered = append(offered, &rt)
		}
	}
	return offered
}

func (s *Sandbox) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, rt := range s.offeredRoutes() {
		mux.Handle(rt.pattern, routeHandler{s, rt})
		s.scopes = append(s.scopes, strings.Fields(rt.scopes)...)
	}
	slices.Sort(s.scopes)
	s.scopes = slices.Compact(s.scopes)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeRefusal(w, &route{}, notFound("operation", r.Method+" "+r.URL.Path))
	})
	return mux
}

func (s *Sandbox) routeOf(r *http.Request) *route {
	handler, _ := s.mux.Handler(r)
	if h, ok := handler.(routeHandler); ok {
		return h.route
	}
	return &route{pattern: r.Method + " " + r.URL.Path}
}

// Operation names what a request calls, as in "GET /v3/vms/{vm_id}", and gives the scopes that it needs.
func (s *Sandbox) Operation(r *http.Request) (name string, scopes []string) {
	rt := s.routeOf(r)
	return rt.pattern, strings.Fields(rt.scopes)
}

// Refuse answers a request with an error in the envelope of its operation, without acting on it.
func (s *Sandbox) Refuse(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	writeRefusal(w, s.routeOf(r), refuse(status, code, "%s", message))
}
