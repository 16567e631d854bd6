package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

const (
	allowAll    = "allow_all"
	allowListed = "allow_listed"
	denyAll     = "deny_all"
	// external leaves a group's ingress to cloudless_security_group_ingress.
	external = "external"
)

type ruleModel struct {
	Protocol        types.String `tfsdk:"protocol"`
	Ports           types.String `tfsdk:"ports"`
	CIDR            types.String `tfsdk:"cidr"`
	SecurityGroupID types.String `tfsdk:"security_group_id"`
	Type            types.String `tfsdk:"type"`
}

func modeAttribute(direction string) schema.StringAttribute {
	return schema.StringAttribute{
		MarkdownDescription: "`allow_all` (the default), `deny_all`, or `allow_listed` with one or more " +
			"`" + direction + "` blocks.",
		Optional: true, Computed: true, Default: stringdefault.StaticString(allowAll),
		Validators: oneOf(allowAll, allowListed, denyAll),
	}
}

func groupIngressModeAttribute() schema.StringAttribute {
	a := modeAttribute("ingress")
	a.MarkdownDescription += " `external` starts as `deny_all`, and leaves the rules to " +
		"`cloudless_security_group_ingress` or to `private_ingress` of `modules/host`."
	a.Validators = oneOf(allowAll, allowListed, denyAll, external)
	return a
}

func ruleBlock(description string) schema.ListNestedBlock {
	return schema.ListNestedBlock{
		MarkdownDescription: description + " Their order means nothing, and they change in place.",
		NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
			"protocol": requiredText("`tcp`, `udp`, `icmp` or `all`.", oneOf("tcp", "udp", "icmp", "all")),
			"ports": plannedText(
				"For `tcp` and `udp`: `all` (the default), one port, or a range such as `8000-8099`.",
				portsRule.optional()),
			"cidr": plannedText(
				"The peer's addresses. Set this or `security_group_id`; the other reads as `\"\"`.",
				anyCIDRRule.optional()),
			"security_group_id": plannedText("ID of a group whose members are the peer.", idRule.optional()),
			"type": plannedText("`ipv4` or `ipv6`. Defaults to the family of `cidr`, else to `ipv4`.",
				oneOf("ipv4", "ipv6")),
		}},
	}
}

func (m ruleModel) rule() fluence.Rule {
	ports, _ := fluence.ParsePorts(m.Ports.ValueString()) // checked by portsRule
	return fluence.Rule{
		Family: m.Type.ValueString(), Protocol: m.Protocol.ValueString(), Ports: ports,
		CIDR: m.CIDR.ValueString(), SecurityGroupID: m.SecurityGroupID.ValueString(),
	}.Normal()
}

func (m ruleModel) validate(at path.Path, diags *diag.Diagnostics) {
	protocol := m.Protocol.ValueString()
	if (protocol == "icmp" || protocol == "all") && m.rule().Ports != (fluence.Ports{}) {
		diags.AddAttributeError(at.AtName("ports"), "Ports need tcp or udp",
			fmt.Sprintf("%s has the protocol %q, which has no ports. Remove ports.", at, protocol))
	}
	twoPeers := isSet(m.CIDR) && isSet(m.SecurityGroupID)
	noPeer := !isGiven(m.CIDR) && !isGiven(m.SecurityGroupID)
	if twoPeers || noPeer {
		diags.AddAttributeError(at, "A rule needs one peer",
			fmt.Sprintf("Set exactly one of cidr and security_group_id in %s. Everyone is cidr = \"0.0.0.0/0\".", at))
	}
	if isSet(m.CIDR) && isSet(m.Type) && m.rule().Family != m.Type.ValueString() {
		diags.AddAttributeError(at.AtName("type"), "Type and CIDR disagree",
			fmt.Sprintf("%s has the type %s and the cidr %s. Leave type out.", at, m.Type, m.CIDR))
	}
}

// A direction is the mode and the rules of ingress or of egress. It points into a group's model.
type direction struct {
	name  string
	mode  *types.String
	rules *[]ruleModel
}

func (d direction) external() bool { return d.mode.ValueString() == external }

func (d direction) policy() fluence.Policy {
	p := fluence.Policy{AllowAll: cmp.Or(d.mode.ValueString(), allowAll) == allowAll}
	for _, m := range *d.rules {
		p.Rules = append(p.Rules, m.rule())
	}
	return p
}

func (d direction) validate(diags *diag.Diagnostics) {
	for i, m := range *d.rules {
		m.validate(path.Root(d.name).AtListIndex(i), diags)
	}
	mode := path.Root(d.name + "_mode")
	listed := d.mode.ValueString() == allowListed
	switch {
	case d.mode.IsUnknown():
	case listed && len(*d.rules) == 0:
		diags.AddAttributeError(mode, "No rules to allow", fmt.Sprintf(
			"%s = %q needs at least one %s block. To block everything, use %q.", mode, allowListed, d.name, denyAll))
	case !listed && len(*d.rules) > 0:
		diags.AddAttributeError(mode, "Rules that would be ignored",
			fmt.Sprintf("The %s blocks count only with %s = %q. Set that, or remove them.", d.name, mode, allowListed))
	}
}

func refuseTooManyRules(count int, diags *diag.Diagnostics) {
	if count > fluence.MaxRules {
		diags.AddAttributeError(path.Root("ingress"), "Too many rules",
			fmt.Sprintf("A security group has at most %d ingress and egress rules, but this has %d. Merge some into "+
				"port ranges or wider CIDRs.", fluence.MaxRules, count))
	}
}

// planRules plans the blocks of one direction.
func (r *managed) planRules(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, want, have direction,
) {
	if len(*want.rules) > 0 {
		setPlanned(ctx, resp, want.name, want.plannedRules(*have.rules))
	}
	r.keepList(ctx, req, resp, want.name, want.policy().Equal(have.policy()))
}

// withDefaults fills in what a rule leaves out. Terraform lets a plan keep a value only where
// state has one, so rules can change places without a change only if none of them has a null.
func (m ruleModel) withDefaults() ruleModel {
	family := text(m.rule().Family)
	if m.CIDR.IsUnknown() {
		family = types.StringUnknown()
	}
	m.Type = orElse(m.Type, family)
	m.Ports = orElse(m.Ports, text("all"))
	m.CIDR = orElse(m.CIDR, types.StringValue(""))
	m.SecurityGroupID = orElse(m.SecurityGroupID, types.StringValue(""))
	return m
}

// plannedRules returns the configured rules with their defaults.
func (d direction) plannedRules(prior []ruleModel) []ruleModel {
	planned := make([]ruleModel, len(*d.rules))
	for i, m := range *d.rules {
		planned[i] = m.withDefaults()
		// Until its first refresh, state from release 0.1.0 has a null where the configuration has one.
		if i < len(prior) {
			keepNull := func(configured, had, planned types.String) types.String {
				if configured.IsNull() && had.IsNull() {
					return had
				}
				return planned
			}
			planned[i].Ports = keepNull(m.Ports, prior[i].Ports, planned[i].Ports)
			planned[i].CIDR = keepNull(m.CIDR, prior[i].CIDR, planned[i].CIDR)
			planned[i].SecurityGroupID = keepNull(m.SecurityGroupID, prior[i].SecurityGroupID,
				planned[i].SecurityGroupID)
		}
	}
	return planned
}

// observe takes the API's policy, and keeps the order and spelling of the rules that are still there.
func (d direction) observe(actual fluence.Policy) {
	if d.external() {
		return
	}
	var live []fluence.Rule
	for _, r := range actual.Rules {
		live = append(live, r.Normal())
	}
	rules := slices.DeleteFunc(*d.rules, func(m ruleModel) bool { return !slices.Contains(live, m.rule()) })
	for _, r := range live {
		if !slices.ContainsFunc(rules, func(m ruleModel) bool { return m.rule() == r }) {
			rules = append(rules, ruleModel{
				Protocol: text(r.Protocol), Ports: text(r.Ports.String()), Type: text(r.Family),
				CIDR: text(r.CIDR), SecurityGroupID: text(r.SecurityGroupID),
			})
		}
	}
	for i, m := range rules {
		rules[i] = m.withDefaults()
	}
	*d.rules = rules
	switch {
	case actual.AllowAll:
		*d.mode = text(allowAll)
	case len(rules) == 0:
		*d.mode = text(denyAll)
	default:
		*d.mode = text(allowListed)
	}
}
