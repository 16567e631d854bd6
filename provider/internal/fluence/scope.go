package fluence

import (
	"net/http"
	"strings"
)

// Scope returns the scope that an API key needs for the refused call, or "" if it needs none.
func (e *Error) Scope() string {
	noun, rest, _ := strings.Cut(strings.TrimPrefix(e.Path, "/v3/"), "/")
	if strings.HasSuffix(rest, "/subnets") {
		noun = "subnets"
	}
	access := ":write"
	if e.Method == http.MethodGet {
		access = ":read"
	}
	switch noun {
	case "account":
		return "account:read"
	case "clusters", "datacenters":
		return "clusters:read"
	case "configurations":
		return "vm:list"
	case "prices", "vm-estimates":
		return "prices:read"
	case "ssh-keys":
		return map[string]string{http.MethodGet: "ssh_key:list", http.MethodPost: "ssh_key:create", http.MethodDelete: "ssh_key:remove"}[e.Method]
	case "public-ips":
		return "public_ip" + access
	case "security-groups":
		return "security_groups" + access
	case "storages", "storage-types":
		return "storage" + access
	case "subnets":
		return "subnet" + access
	case "vpcs":
		return "vpc" + access
	case "vms":
		return "vms" + access
	}
	return ""
}
