package cloud

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

const (
	privateKey     = "cloud"
	privateVersion = 1
)

// privateState is what a resource keeps in state beside its attributes.
type privateState struct {
	Version int `json:"version"`
	// Imported is set while the state is as it was read from the API, until an update records a configuration.
	Imported bool `json:"imported,omitempty"`
	// KnowsRelaunch is set by the refresh of a VM in every release that can relaunch one.
	KnowsRelaunch bool `json:"knows_relaunch,omitempty"`
	// SizeCompared is set if such a release imported the VM, or has stored it before: a refresh is stored only by an
	// apply whose plan passed.
	SizeCompared bool `json:"size_compared,omitempty"`
	// Remote is set for an object at an endpoint on another machine, which is therefore not in a sandbox.
	Remote bool `json:"remote,omitempty"`
	// SeenWith is the fingerprint of the last API key that saw the object.
	// It stands in for the account, which a key from Fluence's console cannot read.
	SeenWith string `json:"seen_with,omitempty"`

	// FormerDefault is the subnet that had the default flag before this one.
	FormerDefault string `json:"former_default,omitempty"`
	// RestartOwed is set for a VM whose update began to change hardware and did not finish.
	// The next refresh may find every change made, and only the restart missing.
	RestartOwed bool `json:"restart_owed,omitempty"`
	// RelaunchOwed is set for a VM whose relaunch did not finish, and may have ended it.
	RelaunchOwed bool `json:"relaunch_owed,omitempty"`
	// Borrowed is set in the plan of a new VM, to the disk and address that it names by ID. Terraform hands a plan's
	// private state to both halves of a replacement, and it is all that the old VM's Delete learns of the new one.
	Borrowed []string `json:"borrowed,omitempty"`
	// IfReplaced is set in the plan of an existing object, to what is left to report if a creation is planned next.
	IfReplaced *deletion `json:"if_replaced,omitempty"`
}

// A privateStore is the framework's holder of private state, whose type cannot be imported. Its values are JSON.
type privateStore interface {
	GetKey(context.Context, string) ([]byte, diag.Diagnostics)
	SetKey(context.Context, string, []byte) diag.Diagnostics
}

// firstReleaseKeys maps the keys under which release 0.1.0 stored each field by itself to where they are read into.
func (p *privateState) firstReleaseKeys(borrowed *string) map[string]any {
	return map[string]any{
		"imported": &p.Imported, "remote": &p.Remote, "seen_with": &p.SeenWith,
		"former_default": &p.FormerDefault, "restart_owed": &p.RestartOwed, "borrowed": borrowed,
	}
}

func loadPrivate(ctx context.Context, store privateStore, diags *diag.Diagnostics) privateState {
	decode := func(key string, into any) {
		data, more := store.GetKey(ctx, key)
		diags.Append(more...)
		if len(data) > 0 {
			failed(diags, "read the resource's private state", json.Unmarshal(data, into))
		}
	}
	var p privateState
	decode(privateKey, &p)
	switch {
	case p.Version == 0:
		var borrowed string
		for key, field := range p.firstReleaseKeys(&borrowed) {
			decode(key, field)
		}
		p.Borrowed = strings.Fields(borrowed)
	case p.Version > privateVersion:
		diags.AddError("The state was written by a newer provider", fmt.Sprintf(
			"Its private part has version %d, and this provider knows %d. Upgrade the "+
				"provider.", p.Version, privateVersion))
	}
	return p
}

// editPrivate changes the private state, and stores it in the current version.
func editPrivate(ctx context.Context, store privateStore, diags *diag.Diagnostics, edit func(*privateState)) {
	p := loadPrivate(ctx, store, diags)
	if p.Version > privateVersion {
		return
	}
	p.Version = privateVersion
	edit(&p)
	data, err := json.Marshal(p)
	if failed(diags, "write the resource's private state", err) {
		return
	}
	diags.Append(store.SetKey(ctx, privateKey, data)...)
	for key := range p.firstReleaseKeys(nil) {
		diags.Append(store.SetKey(ctx, key, nil)...)
	}
}

// recordSighting keeps, in private state, where and with which key an object was seen.
func (r *managed) recordSighting(ctx context.Context, store privateStore, diags *diag.Diagnostics) {
	editPrivate(ctx, store, diags, func(p *privateState) {
		p.Remote = p.Remote || !r.client.Local()
		p.SeenWith = r.client.KeyFingerprint()
	})
}
