package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// failed reports whether err is an error, and words it: "Cannot ACTION", the cause, then what to do.
func failed(diags *diag.Diagnostics, action string, err error) bool {
	if err == nil {
		return false
	}
	detail := sentence(err)
	if next := advice(err); next != "" {
		detail += "\n\n" + next
	}
	if _, uncertain := errors.AsType[*fluence.UncertainError](err); uncertain {
		detail += "\n\nAn earlier try got no clear answer, so Fluence may have created the object all the same. " +
			"Apply again from this folder, which takes it over. Otherwise look for its name in the Fluence console, " +
			"and import or delete it, or it may go on billing."
	}
	diags.AddError("Cannot "+action, detail)
	return true
}

// maxErrorBytes bounds the cause in a diagnostic, whatever it was made from.
const maxErrorBytes = 8 << 10

// sentence turns an error's text into a sentence.
func sentence(err error) string {
	text := err.Error()
	if len(text) > maxErrorBytes {
		text = strings.ToValidUTF8(text[:maxErrorBytes], "") + "…"
	}
	if text == "" {
		return text
	}
	if !strings.Contains(text, "\n") && !strings.HasSuffix(text, ".") {
		text += "."
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

func advice(err error) string {
	refusal, refused := errors.AsType[*fluence.Error](err)
	status, stuck := errors.AsType[*fluence.StatusError](err)
	_, lost := errors.AsType[*fluence.ConnectionError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return "The run was interrupted. Apply again to finish, or destroy."
	case refused:
		return refusalAdvice(refusal)
	case lost:
		return "Check your network, and FLUENCE_ENDPOINT or endpoint in the provider block."
	case errors.Is(err, context.DeadlineExceeded):
		return "Time ran out. Apply again, or allow more in the resource's timeouts block."
	case stuck && status.Status.Halted():
		return "Only Fluence can end a suspension. Check the account's balance, or ask Fluence support."
	case stuck && status.Status == fluence.Unknown:
		return "Fluence has lost sight of the VM, which may pass. Apply again later."
	case stuck:
		return "Fluence does not recover from this status. The object stays in state, so that it can be replaced or " +
			"destroyed."
	case errors.Is(err, fluence.ErrNoDefaultSubnet), errors.Is(err, fluence.ErrSeveralDefaultSubnets):
		return "Name the network yourself: vpc_id for a security group, subnet_id for an interface."
	case errors.Is(err, fluence.ErrListTooLong):
		return "No account is expected to hold that much. Check FLUENCE_ENDPOINT or endpoint in the provider block."
	case errors.Is(err, fluence.ErrGone):
		return "Check the ID, and that the API key belongs to the account that owns the object."
	}
	return ""
}

// remedies says what to do about a code or a violation. The first match is used.
var remedies = []struct {
	causes []string
	advice string
}{
	{[]string{"insufficient_balance"}, "Top up the account's balance in the Fluence console. It must cover 6 hours " +
		"of everything in the account, the new resources included."},
	{[]string{"account_not_in_good_standing"}, "Settle the account's debt in the Fluence console."},
	{[]string{"billing_not_provisioned"}, "Ask Fluence support to enable renting for this account."},
	{[]string{"fleet_too_large"}, "Destroy what you no longer need, or ask Fluence support for a higher limit."},
	{
		[]string{"computeCapacity", "storageCapacity", "publicIpCapacity"},
		"The cluster has no room for this now. Choose another size or cluster; the cloudless_vm_offers data source " +
			"lists what can be rented.",
	},
	{
		[]string{"priceUnavailable", "resource_price_unavailable"},
		"The cluster does not sell this. The cloudless_vm_offers data source lists what can be rented.",
	},
	{
		[]string{"attached_to_vm", "inUse", "diskInUse"},
		"A VM still uses it. Detach it there, or destroy that VM, first.",
	},
	{[]string{"vpc_has_live_children"}, "Delete the VPC's subnets and security groups first."},
	{
		[]string{"security_group_vpc_mismatch", "relationshipMismatch"},
		"A security group must be in the VPC of the VM's subnet. Set its vpc_id to that VPC.",
	},
	{
		[]string{"wrongCluster", "locationMismatch"},
		"A VM's disks, addresses and networks must be in its own cluster. Give them the same cluster_id.",
	},
	{
		[]string{"isBootDisk", "notBootDisk"},
		"A disk made from an image can only boot a VM, and one made without can only hold data.",
	},
	{
		[]string{"reserved_default_subnet_cidr_conflict"},
		"Fluence keeps this range for the default subnet. Choose another CIDR.",
	},
	{
		[]string{"idempotent_resource_gone"},
		"An earlier try created the object, and someone has deleted it since. Apply again to get a new one.",
	},
	{[]string{"parent_vpc_failed"}, "The VPC has failed. Replace it with `apply -replace`."},
	{
		[]string{"vm_not_draft"},
		"Fluence allows this change only before a VM is launched. Undo it, or replace the VM with `apply -replace`.",
	},
	{
		[]string{"platform_default_unavailable", "default_topology_unusable"},
		"The cluster's default network is not usable. Give the VM a network_interface with a subnet_id, or ask " +
			"Fluence support.",
	},
}

func refusalAdvice(e *fluence.Error) string {
	for _, remedy := range remedies {
		if e.Mentions(remedy.causes...) {
			return remedy.advice
		}
	}
	switch {
	case e.Status == http.StatusUnauthorized:
		return "Fluence does not accept the API key. Check FLUENCE_API_KEY or api_key in the provider block, and " +
			"that the key has not expired."
	case e.Status == http.StatusForbidden && e.Scope() != "":
		return fmt.Sprintf("This call needs an API key with the scope %s. Create one in the Fluence console; a "+
			"write scope does not grant reading.", e.Scope())
	case e.Status == http.StatusTooManyRequests:
		return "The account's rate limit did not ease. Try again later, perhaps with a lower -parallelism."
	case fluence.Transient(e):
		return "Fluence is unavailable. Try again later."
	case e.Status < http.StatusBadRequest:
		return "Redirects are not followed, since they would carry the API key elsewhere. Set FLUENCE_ENDPOINT or " +
			"endpoint to the API's own URL."
	case e.Code == "":
		return "This is not an answer of the Fluence v3 API. Check FLUENCE_ENDPOINT or endpoint in the provider block."
	case e.Status == http.StatusNotFound:
		return "Check the IDs in the configuration, and that the API key belongs to the account that owns those " +
			"objects."
	}
	return ""
}
