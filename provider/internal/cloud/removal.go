package cloud

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// detached handles the error of deleting an attachment. A VM that is not running cannot be changed, which must not block its destroy.
func (r *managed) detached(id types.String, err error, diags *diag.Diagnostics) {
	if stopped, ok := errors.AsType[*fluence.StatusError](err); ok && (stopped.Status.Halted() || stopped.Status == fluence.Unknown) {
		diags.AddWarning(fmt.Sprintf("The %s %s was left as it is", r.noun, id.ValueString()),
			sentence(err)+" If you are keeping the VM, undo the attachment in the Fluence console once it runs again.")
	}
	r.failed(diags, "delete", id, fluence.IgnoreStopped(err))
}

// deleteInUse deletes an object that running VMs may still hold. Terraform destroys
// an object before it updates the VM that stops using it, so it must be taken from the VM here.
func (r *managed) deleteInUse(ctx context.Context, id, name types.String,
	release func(context.Context, string) ([]string, error), remove func(context.Context, string) error, diags *diag.Diagnostics,
) {
	vms, err := release(ctx, id.ValueString())
	if len(vms) > 0 {
		diags.AddWarning(fmt.Sprintf("The %s %s was in use", r.noun, name.ValueString()),
			"It was taken from these running VMs, so that it could be deleted: "+strings.Join(vms, ", ")+".")
	}
	if !r.failed(diags, "detach", name, fluence.IgnoreGone(err)) {
		r.failed(diags, "delete", name, remove(ctx, id.ValueString()))
	}
}
