package sandbox_test

import "testing"

func TestAReservedAddressMovesBetweenVMs(t *testing.T) {
	underBothReadings(t, func(a account) {
		address := a.address()
		attach := `POST vms/%s/interfaces {"kind":{"public":{"publicIp":"` + address + `"}}}`
		a.answers(a.either("201", "422 not_allowed_on_draft"),
			`POST vms {"interfaces":[{"kind":"public","publicIpId":%q}]}`, address)
		if !a.strict {
			a.do("DELETE vms/%s", a.do("GET vms").at("items.0.id"))
		}

		first, second := a.launch(`{}`), a.launch(`{}`)
		nic := a.do(attach, first)
		a.equal(nic.at("default"), a.either("false", "true"))
		a.settle()
		a.equal(a.do("GET vms/%s/interfaces", first).at("items.0.kind"), a.either("private", "public"))
		a.ready("POST vms/%s/restart", first)
		a.equal(a.do("GET vms/%s/interfaces", first).at("items.0.kind"), "private")
		a.answers("409 active_public_interface", `POST vms/%s/interfaces {"kind":{"public":{}}}`, first)
		a.answers("409 attached_to_vm", "DELETE public-ips/%s", address)

		a.ready("DELETE vms/%s/interfaces/%s", first, nic.at("id"))
		a.equal(a.do("GET vms/%s", first).at("restartRequired"), "true")
		a.answers("409 attached_to_vm", attach, second)
		a.ready("POST vms/%s/restart", first)
		a.ready(attach, second)
		a.equal(a.do("POST vms/%s/terminate", second).at("retainedResources.publicIpIds.0"), address)
		a.answers(a.either("200", "409 vm_not_draft"),
			`POST vms/%s/interfaces {"kind":{"public":{"addressType":"V4"}}}`, first)
	})
}

func TestPrivateInterfacesKeepToTheirSubnetAndVPC(t *testing.T) {
	underBothReadings(t, func(a account) {
		vpc := a.vpc("own")
		front, back, wall := a.subnet(vpc, "10.0.0.0/24"), a.subnet(vpc, "10.0.1.0/24"), a.group(vpc)
		inFront := `{"interfaces":[{"kind":"private","default":true,"subnetId":"` + front + `","staticIps":[%s]}]}`
		a.launch(inFront, `"10.0.0.2"`)
		a.answers("400 staticIps[0] use", "POST vms "+inFront, `"10.0.0.2"`)
		a.answers("400 staticIps[0] subnet", "POST vms "+inFront, `"10.0.1.2"`)

		vm := a.launch(inFront, "")
		nic := a.do("GET vms/%s/interfaces", vm)
		a.equal(nic.at("items.0.assignedIps"), "[10.0.0.3]")
		at := "vms/" + vm + "/interfaces/" + nic.at("items.0.id")
		a.answers("422", "DELETE %s", at)
		a.answers("409 vm_not_draft", `PATCH %s {"staticIps":["10.0.0.9"]}`, at)
		a.answers("409 conversion_draft_only", `PATCH %s {"kind":{"type":"public"}}`, at)
		a.answers(a.either("200", "409 vm_not_draft"), "POST %s/default", at)
		a.answers("422 subnet_already_attached", `POST vms/%s/interfaces {"kind":{"private":{"subnet":%q}}}`, vm, front)
		a.answers("422 security_group_vpc_mismatch", `PATCH %s {"securityGroupId":%q}`, at, a.group(a.vpc("other")))

		a.ready(`PATCH %s {"securityGroupId":%q}`, at, wall)
		a.equal(a.do("GET security-groups?vpcId=%s", vpc).at("items.0.attachments.0.vmId"), vm)
		a.ready(`PATCH %s {"subnet":%q}`, at, back)
		a.ready("POST vms/%s/restart", vm)
		a.equal(a.do("GET vms/%s/interfaces", vm).at("items.0.assignedIps"), "[10.0.1.2]")

		a.answers("409 attached_to_vm", "DELETE subnets/%s", back)
		a.answers("409 vpc_has_live_children", "DELETE vpcs/%s", vpc)
		a.answers(a.either("200", "409 attached_to_vm"), "DELETE security-groups/%s", wall)
		a.equal(a.do(`PATCH %s {"securityGroupId":null}`, at).at("securityGroupId"), "<nil>")
	})
}

func TestADraftsInterfaceChangesItsKind(t *testing.T) {
	underBothReadings(t, func(a account) {
		vm := a.do("POST vms").at("id")
		nic := a.do("GET vms/%s/interfaces", vm)
		at := "vms/" + vm + "/interfaces/" + nic.at("items.0.id")
		a.equal(a.do(`PATCH %s {"kind":{"type":"public"}}`, at).at("kind"), "public")
		a.answers(a.either("200", "422 security_group_vpc_mismatch"),
			`PATCH %s {"securityGroupId":%q}`, at, a.group(a.vpc("own")))
		subnet := nic.at("items.0.subnetId")
		a.equal(a.do(`PATCH %s {"kind":{"type":"private","subnet":%q}}`, at, subnet).at("kind"), "private")
		a.billed(a.either("", "public_ip"))
	})
}

func TestSubnets(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.equal(a.do("GET subnets").at("items.0.status"), a.either("ready", "dormant"))
		vpc := a.do(`POST vpcs {"clusterId":%q,"name":"own"}`, cluster).at("id")
		create := "POST vpcs/" + vpc + `/subnets {"name":"net"%s}`
		a.answers(a.either("200", "409"), create, `,"ipv6Cidr":"fd00::/64","egress":false`)
		a.settle()
		a.answers("400 subnet_cidr_required", create, "")
		a.answers("422 ipv6_egress_unsupported", create, `,"ipv6Cidr":"fd01::/64"`)
		a.answers("409 reserved_default_subnet_cidr_conflict", create, `,"ipv4Cidr":"10.0.0.0/8"`)
		made := a.do(create, `,"ipv4Cidr":"10.1.2.3/24"`)
		a.equal(made.at("ipv4Cidr"), a.either("10.1.2.3/24", "10.1.2.0/24"))
		a.answers(a.either("409", "200"), create, `,"ipv4Cidr":"10.1.2.0/24"`)
		subnet := made.at("id")
		a.equal(a.do(`PATCH subnets/%s {"egress":false}`, subnet).at("egress"), "false")

		a.SetStatus(vpc, "failed")
		a.answers("422 parent_vpc_failed", create, `,"ipv4Cidr":"10.9.0.0/24"`)
		a.SetStatus(vpc, "dormant")
		a.do(create, `,"ipv4Cidr":"10.9.0.0/24"`)
		a.equal(a.do(`PATCH vpcs/%s {"name":"awake"}`, vpc).at("status"), "ready")
	})
}

func TestEachVPCHasADefaultSubnetOfItsOwn(t *testing.T) {
	underBothReadings(t, func(a account) {
		makeDefault := func(id string) string { return a.do("POST subnets/%s/default", id).at("previousDefaultSubnetId") }
		subnet := func(id string) document { return a.do("GET subnets?ids[0]=%s", id) }
		joinedByDefault := func() string {
			return a.do("GET vms/%s/interfaces", a.do("POST vms").at("id")).at("items.0.subnetId")
		}
		platforms, own := joinedByDefault(), a.vpc("own")
		first, second := a.subnet(own, "10.1.0.0/24"), a.subnet(own, "10.2.0.0/24")
		a.equal(makeDefault(first), "<nil>")
		a.equal(makeDefault(second), first)
		a.equal(makeDefault(second), "<nil>")
		a.equal(subnet(platforms).at("items.0.isDefault"), "true")
		a.equal(joinedByDefault(), platforms)

		beside := a.subnet(subnet(platforms).at("items.0.vpcId"), "10.3.0.0/24")
		a.equal(makeDefault(beside), platforms)
		a.equal(subnet(second).at("items.0.isDefault"), "true")
		a.ready("DELETE subnets/%s", beside)
		a.equal(joinedByDefault(), platforms)
	})
}

func TestRulesAreSpeltOneWayOnCreateAndAnotherAfterwards(t *testing.T) {
	const (
		ssh  = `{"type":"ipv4","protocolKind":{"tcp":{"ports":{"exact":{"value":22}}}},"remote":{"address":"0.0.0.0/0"}}`
		ping = `{"type":"ipv6","protocolKind":"icmp","remote":{"address":"::/0"}}`
	)
	underBothReadings(t, func(a account) {
		group := a.do(`POST security-groups {"vpcId":%q,"name":"wall","ingressRules":[%s,%s]}`, a.vpc("own"), ssh, ping)
		a.equal(group.at("egressRules.type"), "allowAll")
		a.equal(group.at("ingressRules.rules.0.type"), a.either("ipv4", "ipv6"))
		a.settle()

		patch := "PATCH security-groups/" + group.at("id") + " %s"
		a.answers("400 ingressRules", patch, `{"ingressRules":[]}`)
		a.answers("400 range", patch, `{"egressRules":{"type":"allow","rules":[
			{"type":"ipv4","protocolKind":{"udp":{"ports":{"range":{"min":9,"max":1}}}},"remote":{"address":"0.0.0.0/0"}}]}}`)
		edited := a.do(patch, `{"egressRules":{"type":"allow","rules":[]}}`)
		a.equal(edited.at("status")+edited.at("egressRules.rules.#")+edited.at("ingressRules.rules.#"), "updating02")
		a.settle()
		a.equal(a.do(patch, `{"ingressRules":null}`).at("ingressRules.type"), "allowAll")
	})
}
