package cloud

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// A plan that deletes a protected object fails, and one that erases a disk warns. A plan can delete in four ways,
// and the provider is told of only the first two:
//
//   - A destroy, or a removal from the configuration, is a plan with no new object.
//   - A changed argument makes the provider itself ask for a replacement.
//   - For -replace and replace_triggered_by, the CLI plans an update and then a creation. The creation gets the
//     private state of the update. The CLI shows its errors but drops its warnings, so those are postponed to the
//     plan of the next resource.
//   - For a tainted object, the CLI refreshes it and then plans a creation, with nothing that links the two.

// planLag is how long after its refresh an object's own plan may take to begin. The CLI does one right after the
// other, so an object that has had none by then is tainted.
const planLag = 2 * time.Second

var deletionProtectionAttribute = schema.BoolAttribute{
	MarkdownDescription: "`true` fails any plan that would delete or replace it. To delete it, first apply `false`. " +
		"Only this provider honours it; the Fluence console does not.",
	Optional: true,
}

// A deletion says what is at stake if an object is deleted.
type deletion struct {
	// Name is the object's own.
	Name string `json:"name"`
	// Erases names the disk that goes with the object, as "disk web-data (50 GB)". It is empty if there is none.
	Erases    string `json:"erases,omitempty"`
	Protected bool   `json:"protected,omitempty"`
}

func (m *storageModel) deletion() deletion {
	return deletion{
		Name:      m.Name.ValueString(),
		Erases:    fmt.Sprintf("disk %s (%d GB)", m.Name.ValueString(), m.VolumeGB.ValueInt64()),
		Protected: m.DeletionProtection.ValueBool(),
	}
}

func (m *publicIPModel) deletion() deletion {
	return deletion{Name: m.Name.ValueString(), Protected: m.DeletionProtection.ValueBool()}
}

// deletion takes the IDs of the disks and addresses that the VM's successor takes over.
func (m *vmModel) deletion(borrowed []string) deletion {
	d := deletion{Name: m.Name.ValueString()}
	if len(fluence.WithoutIDs(m.owned().StorageIDs, borrowed...)) > 0 {
		d.Erases = "boot disk of VM " + d.Name
	}
	return d
}

// protectedBy adds the protection that a configuration asks for. The one in state counts until an update ends it.
func (d deletion) protectedBy(configured types.Bool) deletion {
	d.Protected = d.Protected || configured.ValueBool()
	return d
}

// A deletionWatch is what one run remembers between the CLI's calls, to notice the deletions that it is not told of.
type deletionWatch struct {
	mu sync.Mutex
	// unplanned holds, by ID, the objects that have been refreshed and have had no plan since.
	unplanned map[string]unplannedObject
	postponed diag.Diagnostics
}

type unplannedObject struct {
	typeName string
	deletion deletion
	// planned is closed when the object's plan begins.
	planned chan struct{}
}

func (w *deletionWatch) refreshed(id, typeName string, d deletion) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unplanned == nil {
		w.unplanned = map[string]unplannedObject{}
	}
	w.unplanned[id] = unplannedObject{typeName, d, make(chan struct{})}
}

func (w *deletionWatch) planned(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if object, found := w.unplanned[id]; found {
		close(object.planned)
		delete(w.unplanned, id)
	}
}

// tainted returns the deletions of the objects of a type and name that were refreshed and get no plan of their own.
func (w *deletionWatch) tainted(typeName, name string) []deletion {
	var namesakes []unplannedObject
	w.mu.Lock()
	for _, object := range w.unplanned {
		if object.typeName == typeName && object.deletion.Name == name {
			namesakes = append(namesakes, object)
		}
	}
	w.mu.Unlock()

	var deletions []deletion
	for _, object := range namesakes {
		select {
		case <-object.planned:
		case <-time.After(planLag):
			deletions = append(deletions, object.deletion)
		}
	}
	return deletions
}

func (w *deletionWatch) postpone(warnings diag.Diagnostics) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.postponed.Append(warnings...)
}

// TakePostponedWarnings returns, once, the warnings that arose in a call whose warnings the CLI drops.
// The caller adds them to a reply that the CLI shows.
func (a *Account) TakePostponedWarnings() diag.Diagnostics {
	w := &a.deletions
	w.mu.Lock()
	defer w.mu.Unlock()
	warnings := w.postponed
	w.postponed = nil
	return warnings
}

// expectPlan records, in a refresh, an object whose deletion must not pass in silence.
func (r *managed) expectPlan(id types.String, d deletion) {
	if d.Protected || d.Erases != "" {
		r.account.deletions.refreshed(id.ValueString(), r.typeName, d)
	}
}

// planDeletion is for the plan of an object in state. deleted says whether the provider knows that the object goes.
func (r *managed) planDeletion(
	ctx context.Context, resp *resource.ModifyPlanResponse, id types.String, d deletion, deleted bool,
) {
	if r.account != nil {
		r.account.deletions.planned(id.ValueString())
	}
	unreported := d
	if deleted {
		r.reportDeletion(d, &resp.Diagnostics)
		unreported = deletion{}
	}
	editPrivate(ctx, resp.Private, &resp.Diagnostics, func(p *privateState) { p.IfReplaced = &unreported })
}

// planSuccession is for the plan of a new object, which may take the place of another.
func (r *managed) planSuccession(ctx context.Context, resp *resource.ModifyPlanResponse, name types.String) {
	if r.account == nil {
		return
	}
	if replaced := loadPrivate(ctx, resp.Private, &resp.Diagnostics).IfReplaced; replaced != nil {
		var report diag.Diagnostics
		r.reportDeletion(*replaced, &report)
		resp.Diagnostics.Append(report.Errors()...)
		r.account.deletions.postpone(report.Warnings())
		return
	}
	for _, d := range r.account.deletions.tainted(r.typeName, name.ValueString()) {
		r.reportDeletion(d, &resp.Diagnostics)
	}
}

func (r *managed) reportDeletion(d deletion, diags *diag.Diagnostics) {
	if r.refuseIfProtected(d, diags) || d.Erases == "" {
		return
	}
	diags.AddWarning("This plan erases the "+d.Erases,
		"The disk is deleted with everything on it. Fluence keeps no snapshot or backup, so this cannot be undone.")
}

// refuseIfProtected also guards Delete, since a plan without a refresh cannot notice a tainted object.
func (r *managed) refuseIfProtected(d deletion, diags *diag.Diagnostics) (refused bool) {
	if d.Protected {
		diags.AddError(fmt.Sprintf("The %s %s is protected", r.noun, d.Name),
			"This would delete it. If you did not mean that, undo the change; a tainted resource needs `untaint`. "+
				"To delete it, first apply deletion_protection = false (protect = false for a data disk of "+
				"modules/host) with no other change to it.")
	}
	return d.Protected
}

// unprotect is for a Create that has failed. The CLI taints the object, which holds nothing yet, and must be able to
// replace it.
func unprotect(ctx context.Context, resp *resource.CreateResponse) {
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("deletion_protection"), types.BoolNull())...)
}
