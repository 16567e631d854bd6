package plugintest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/provider"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

var schemas = sync.OnceValue(func() *tfprotov6.GetProviderSchemaResponse {
	resp, err := provider.Server().GetProviderSchema(context.Background(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil {
		panic(err)
	}
	return resp
})

// Schemas returns the schema of each resource type.
func Schemas() map[string]*tfprotov6.Schema { return schemas().ResourceSchemas }

func typeOf(typeName string) tftypes.Type { return schemas().ResourceSchemas[typeName].ValueType() }

// A run is one life of the plugin. Terraform starts a new one for each plan and each apply.
type run struct {
	*Driver
	server provider.Plugin
}

// environment guards the variables that the provider reads when it is configured, and each driver sets to its own.
var environment sync.Mutex

func (d *Driver) start() run {
	r := run{d, provider.Server()}
	settings := fmt.Sprintf(`{"endpoint": %q, "api_key": %q}`, d.endpoint, d.apiKey)
	req := &tfprotov6.ConfigureProviderRequest{Config: r.encode(r.parse(schemas().Provider.ValueType(), settings))}

	environment.Lock()
	defer environment.Unlock()
	for name, value := range map[string]string{"TF_DATA_DIR": d.dataDir, "XDG_STATE_HOME": d.userDir} {
		defer testenv.Setenv(name, os.Getenv(name))
		testenv.Setenv(name, value)
	}
	resp, err := r.server.ConfigureProvider(context.Background(), req)
	testenv.Must(d.t, err)
	testenv.Must(d.t, r.check(resp.Diagnostics))
	return r
}

// Open shows the provider each object in state without reading it, as the CLI does under -refresh=false.
func (d *Driver) Open(ctx context.Context) {
	r := d.start()
	for _, name := range d.order {
		i, _ := d.instance(name)
		resp, err := r.server.UpgradeResourceState(ctx, &tfprotov6.UpgradeResourceStateRequest{
			TypeName: i.typeName,
			Version:  schemas().ResourceSchemas[i.typeName].Version,
			RawState: &tfprotov6.RawState{JSON: fmt.Appendf(nil, `{"id": %q}`, d.Get(name+".id"))},
		})
		testenv.Must(d.t, err)
		testenv.Must(d.t, r.check(resp.Diagnostics))
	}
}

// Import brings an object into state.
func (d *Driver) Import(ctx context.Context, resource Resource, id string) error {
	r := d.start()
	resp, err := r.server.ImportResourceState(ctx,
		&tfprotov6.ImportResourceStateRequest{TypeName: resource.Type, ID: id})
	if err := cmp.Or(err, r.check(resp.Diagnostics)); err != nil {
		return err
	}
	found := resp.ImportedResources[0]
	d.store(resource.Name, instance{
		typeName: resource.Type, value: r.decode(resource.Type, found.State),
		private: found.Private,
	})
	return r.read(ctx, resource.Name)
}

// Validate checks one block without configuring the provider.
func Validate(t testing.TB, resource Resource) error {
	r := run{&Driver{t: t}, provider.Server()}
	config := r.encode(r.parse(typeOf(resource.Type), r.Expand(resource.Config)))
	resp, err := r.server.ValidateResourceConfig(t.Context(),
		&tfprotov6.ValidateResourceConfigRequest{TypeName: resource.Type, Config: config})
	return cmp.Or(err, r.check(resp.Diagnostics))
}

func (r run) refresh(ctx context.Context) error {
	return concurrently(slices.Clone(r.order), func(name string) error { return r.read(ctx, name) })
}

func (r run) read(ctx context.Context, name string) error {
	i, _ := r.instance(name)
	resp, err := r.server.ReadResource(ctx,
		&tfprotov6.ReadResourceRequest{TypeName: i.typeName, CurrentState: r.encode(i.value), Private: i.private})
	if err := cmp.Or(err, r.check(resp.Diagnostics)); err != nil {
		return err
	}
	i.value, i.private = r.decode(i.typeName, resp.NewState), resp.Private
	r.store(name, i)
	return nil
}

type plan struct {
	action  string // "create", "update", "replace" or ""
	request tfprotov6.ApplyResourceChangeRequest
}

func (r run) plan(ctx context.Context, resource Resource) (plan, error) {
	config := r.parse(typeOf(resource.Type), r.Expand(resource.Config))
	prior, exists := r.instance(resource.Name)
	if !exists || prior.tainted {
		prior.value, prior.private = tftypes.NewValue(config.Type(), nil), nil
	}
	resp, err := r.server.PlanResourceChange(ctx, &tfprotov6.PlanResourceChangeRequest{
		TypeName: resource.Type, Config: r.encode(config), PriorState: r.encode(prior.value),
		PriorPrivate:     prior.private,
		ProposedNewState: r.encode(r.propose(Schemas()[resource.Type].Block, config, prior.value)),
	})
	if err := cmp.Or(err, r.check(resp.Diagnostics)); err != nil {
		return plan{}, err
	}
	p := plan{request: tfprotov6.ApplyResourceChangeRequest{
		TypeName: resource.Type, Config: r.encode(config), PriorState: r.encode(prior.value),
		PlannedState: resp.PlannedState, PlannedPrivate: resp.PlannedPrivate,
	}}
	planned := r.decode(resource.Type, resp.PlannedState)
	// Terraform ignores the request for a replacement where the attribute has not changed.
	replaces := slices.ContainsFunc(resp.RequiresReplace, func(at *tftypes.AttributePath) bool {
		before, _, _ := tftypes.WalkAttributePath(prior.value, at)
		after, _, _ := tftypes.WalkAttributePath(planned, at)
		had, _ := before.(tftypes.Value)
		has, _ := after.(tftypes.Value)
		return !had.Equal(has)
	})
	switch {
	case !exists:
		p.action = "create"
	case prior.tainted || replaces:
		p.action = "replace"
	case !planned.Equal(prior.value):
		p.action = "update"
	}
	return p, nil
}

// propose is the configuration with the prior values of the computed attributes that it leaves out.
func (r run) propose(block *tfprotov6.SchemaBlock, config, prior tftypes.Value) tftypes.Value {
	if config.IsNull() || prior.IsNull() {
		return config
	}
	var proposed, had map[string]tftypes.Value
	testenv.Must(r.t, cmp.Or(config.As(&proposed), prior.As(&had)))
	proposed = maps.Clone(proposed)
	for _, a := range block.Attributes {
		if a.Computed && proposed[a.Name].IsNull() {
			proposed[a.Name] = had[a.Name]
		}
	}
	for _, nested := range block.BlockTypes {
		name := nested.TypeName
		if nested.Nesting == tfprotov6.SchemaNestedBlockNestingModeSingle {
			proposed[name] = r.propose(nested.Block, proposed[name], had[name])
			continue
		}
		// Blocks in a list are paired by their position.
		var blocks, priorBlocks []tftypes.Value
		testenv.Must(r.t, cmp.Or(proposed[name].As(&blocks), had[name].As(&priorBlocks)))
		blocks = slices.Clone(blocks)
		for i := range min(len(blocks), len(priorBlocks)) {
			blocks[i] = r.propose(nested.Block, blocks[i], priorBlocks[i])
		}
		proposed[name] = tftypes.NewValue(proposed[name].Type(), blocks)
	}
	return tftypes.NewValue(config.Type(), proposed)
}

func (r run) apply(ctx context.Context, resource Resource) error {
	p, err := r.plan(ctx, resource)
	if err == nil && p.action == "replace" {
		if err = r.destroy(ctx, resource.Name); err == nil {
			p, err = r.plan(ctx, resource)
		}
	}
	if err != nil || p.action == "" {
		return err
	}
	return r.change(ctx, resource.Name, &p.request, p.action == "create")
}

func (r run) destroy(ctx context.Context, name string) error {
	i, _ := r.instance(name)
	null := r.encode(tftypes.NewValue(i.value.Type(), nil))
	return r.change(ctx, name, &tfprotov6.ApplyResourceChangeRequest{
		TypeName: i.typeName, Config: null, PlannedState: null, PriorState: r.encode(i.value),
		PlannedPrivate: i.private,
	}, i.tainted)
}

// change stores whatever state comes back, also beside an error. Like Terraform, it starts nothing after an
// interruption.
func (r run) change(ctx context.Context, name string, req *tfprotov6.ApplyResourceChangeRequest, taints bool) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	resp, err := r.server.ApplyResourceChange(ctx, req)
	if err != nil {
		return err
	}
	err = r.check(resp.Diagnostics)
	r.store(name, instance{
		typeName: req.TypeName, value: r.decode(req.TypeName, resp.NewState), private: resp.Private,
		tainted: taints && err != nil,
	})
	return err
}

// check keeps the warnings and returns the errors.
func (r run) check(diagnostics []*tfprotov6.Diagnostic) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for _, d := range diagnostics {
		if text := d.Summary + ": " + d.Detail; d.Severity == tfprotov6.DiagnosticSeverityError {
			errs = append(errs, errors.New(text))
		} else {
			r.warnings = append(r.warnings, text)
		}
	}
	return errors.Join(errs...)
}

func (r run) parse(t tftypes.Type, text string) tftypes.Value {
	value, err := tfprotov6.RawState{JSON: []byte(text)}.Unmarshal(t)
	testenv.Must(r.t, err)
	return value
}

func (r run) encode(value tftypes.Value) *tfprotov6.DynamicValue {
	encoded, err := tfprotov6.NewDynamicValue(value.Type(), value)
	testenv.Must(r.t, err)
	return &encoded
}

func (r run) decode(typeName string, encoded *tfprotov6.DynamicValue) tftypes.Value {
	value, err := encoded.Unmarshal(typeOf(typeName))
	testenv.Must(r.t, err)
	return value
}
