// Package plugintest drives the provider's real protocol server in process, as a small
// stand-in for Terraform. It is far cheaper than a CLI and runs under testing/synctest,
// but knows no unknown inputs and does not check plans: the CLIs' own tests show those.
package plugintest

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"golang.org/x/sync/errgroup"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// parallelism is Terraform's default.
const parallelism = 10

// A Resource is one block. Its Config is JSON in which ${name.attribute} or ${name.list.0}
// refers to an earlier resource, and ${cluster}, ${size} and ${image} to the sandbox's catalog.
type Resource struct{ Type, Name, Config string }

// A Stack is resources in the order of their dependencies.
type Stack []Resource

// With returns the stack with pairs of old and new text replaced in every Config.
func (s Stack) With(edits ...string) Stack {
	edited := slices.Clone(s)
	for i := range edited {
		edited[i].Config = strings.NewReplacer(edits...).Replace(edited[i].Config)
	}
	return edited
}

// A Driver holds the state of one configuration.
type Driver struct {
	t        testing.TB
	endpoint string
	// served is the endpoint at which the driver passes requests to handler.
	served  string
	handler atomic.Pointer[http.Handler]
	apiKey  string
	// dataDir stands for the .terraform folder of the configuration.
	dataDir string
	// userDir stands for the home, which the drivers of one test share.
	userDir string

	mu       sync.Mutex
	state    map[string]instance
	order    []string
	warnings []string
	// stateAtStart and orderAtStart are as the last apply found them.
	stateAtStart map[string]instance
	orderAtStart []string
	// lost is set from Kill or Abandon until the next run, and makes the driver drop every result.
	lost bool
	// killedWith is a copy of dataDir as it was at the last Kill, until the next run.
	killedWith string
}

type instance struct {
	typeName string
	value    tftypes.Value
	private  []byte
	tainted  bool
}

// New returns a driver with an empty state, whose provider uses the sandbox.
func New(t testing.TB, cloud *sandboxtest.Cloud) *Driver {
	d := &Driver{t: t, dataDir: t.TempDir(), apiKey: sandboxtest.APIKey, state: map[string]instance{}}
	d.userDir = filepath.Dir(d.dataDir)
	d.served = Serve(t, d)
	d.Redirect(cloud.Handler())
	return d
}

// Redirect makes the provider talk to another handler from now on.
func (d *Driver) Redirect(handler http.Handler) {
	d.handler.Store(&handler)
	d.endpoint = d.served
}

// ServeHTTP passes the provider's requests on, unless it has been killed.
func (d *Driver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	killed := d.killedWith != ""
	d.mu.Unlock()
	if killed {
		panic(http.ErrAbortHandler)
	}
	(*d.handler.Load()).ServeHTTP(w, r)
}

// Kill makes the current run end as under SIGKILL: from now on it reaches neither the API, nor
// state, nor the disk. Its goroutines cannot be killed, so the caller must also cancel its context.
func (d *Driver) Kill() {
	files := d.t.TempDir()
	testenv.Must(d.t, os.CopyFS(files, os.DirFS(d.dataDir)))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.killedWith = files
	d.lost = true
}

// KillUnsaved is Kill for a CLI that has saved nothing since the apply began, as OpenTofu within 20 seconds.
func (d *Driver) KillUnsaved() {
	d.Kill()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.state = d.stateAtStart
	d.order = d.orderAtStart
}

// Abandon drops the results of the current run while it goes on, as a CLI does after a second interrupt.
func (d *Driver) Abandon() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lost = true
}

// Recover readies the driver for a run after Kill or Abandon, once the last one has returned.
func (d *Driver) Recover() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dataDir = cmp.Or(d.killedWith, d.dataDir)
	d.killedWith = ""
	d.lost = false
}

// DataDir returns the folder that stands for .terraform.
func (d *Driver) DataDir() string { return d.dataDir }

// Beside returns a driver with an empty state in the same folder, as another `-state` file would be.
func (d *Driver) Beside() *Driver {
	return &Driver{
		t: d.t, endpoint: d.endpoint, apiKey: d.apiKey, dataDir: d.dataDir, userDir: d.userDir,
		state: map[string]instance{},
	}
}

// UseEndpoint makes the provider talk to a server that listens, from now on.
func (d *Driver) UseEndpoint(url string) { d.endpoint = url }

// UseAPIKey makes the provider send another key from now on.
func (d *Driver) UseAPIKey(key string) { d.apiKey = key }

// Refresh reads every resource.
func (d *Driver) Refresh(ctx context.Context) error { return d.start().refresh(ctx) }

// Plan refreshes, and returns "ACTION NAME" for each resource up to the first that does not exist.
func (d *Driver) Plan(ctx context.Context, stack Stack) (changes []string, err error) {
	r := d.start()
	if err := r.refresh(ctx); err != nil {
		return nil, err
	}
	for _, resource := range stack {
		p, err := r.plan(ctx, resource)
		if p.action != "" {
			changes = append(changes, p.action+" "+resource.Name)
		}
		if err != nil || p.action == "create" {
			return changes, err
		}
	}
	return changes, nil
}

// Apply refreshes, destroys what the stacks lack, and applies them side by side.
// Each stops at its first error. With no stack, it is a destroy.
func (d *Driver) Apply(ctx context.Context, stacks ...Stack) error {
	if err := d.Refresh(ctx); err != nil {
		return err
	}
	r, wanted := d.start(), map[string]bool{}
	// After Kill this changes only the folder that Recover replaces.
	defer r.server.EndRun()
	d.stateAtStart = maps.Clone(d.state)
	d.orderAtStart = slices.Clone(d.order)
	for _, resource := range slices.Concat(stacks...) {
		wanted[resource.Name] = true
	}
	for _, name := range slices.Backward(slices.Clone(d.order)) {
		if !wanted[name] {
			if err := r.destroy(ctx, name); err != nil {
				return err
			}
		}
	}
	return concurrently(stacks, func(stack Stack) error {
		for _, resource := range stack {
			if err := r.apply(ctx, resource); err != nil {
				return err
			}
		}
		return nil
	})
}

// Warnings returns the warnings since the last call.
func (d *Driver) Warnings() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	warnings := strings.Join(d.warnings, "\n")
	d.warnings = nil
	return warnings
}

// Get returns a string or a bool from state as text, such as "vm.id" or "vm.subnet_ids.0", or "" if there is none.
func (d *Driver) Get(reference string) string {
	steps := strings.Split(reference, ".")
	at := tftypes.NewAttributePath()
	for _, step := range steps[1:] {
		if index, err := strconv.Atoi(step); err == nil {
			at = at.WithElementKeyInt(index)
		} else {
			at = at.WithAttributeName(step)
		}
	}
	var text string
	if i, ok := d.instance(steps[0]); ok {
		if found, _, err := tftypes.WalkAttributePath(i.value, at); err == nil {
			var flag *bool
			if value := found.(tftypes.Value); value.As(&flag) == nil && flag != nil {
				text = strconv.FormatBool(*flag)
			} else if !value.IsNull() {
				testenv.Must(d.t, value.As(&text))
			}
		}
	}
	return text
}

// Forget sets the attributes with these names to null, at any depth, as state from another provider might have them.
func (d *Driver) Forget(name string, attributes ...string) {
	i, _ := d.instance(name)
	forget := func(at *tftypes.AttributePath, value tftypes.Value) (tftypes.Value, error) {
		if last, ok := at.LastStep().(tftypes.AttributeName); ok && slices.Contains(attributes, string(last)) {
			return tftypes.NewValue(value.Type(), nil), nil
		}
		return value, nil
	}
	var err error
	i.value, err = tftypes.Transform(i.value, forget)
	testenv.Must(d.t, err)
	d.store(name, i)
}

// SetPrivate replaces a resource's private state with JSON values by key, as another release might have left it.
func (d *Driver) SetPrivate(name string, values map[string]string) {
	encoded := map[string][]byte{}
	for key, value := range values {
		encoded[key] = []byte(value)
	}
	i, _ := d.instance(name)
	var err error
	i.private, err = json.Marshal(encoded)
	testenv.Must(d.t, err)
	d.store(name, i)
}

// Assume puts a resource in state as it is configured, with no results, and without applying it.
func (d *Driver) Assume(resource Resource) {
	value := run{Driver: d}.parse(typeOf(resource.Type), d.Expand(resource.Config))
	d.store(resource.Name, instance{typeName: resource.Type, value: value})
}

// Planner returns a function that gives the planned value of a resource, or null for a replacement.
// Its plans belong to one run, which has refreshed if asked to.
func (d *Driver) Planner(ctx context.Context, refresh bool) func(Resource) (tftypes.Value, error) {
	r := d.start()
	if refresh {
		testenv.Must(d.t, r.refresh(ctx))
	}
	return func(resource Resource) (tftypes.Value, error) {
		p, err := r.plan(ctx, resource)
		if err != nil || p.action == "replace" {
			return tftypes.NewValue(typeOf(resource.Type), nil), err
		}
		return r.decode(resource.Type, p.request.PlannedState), nil
	}
}

func (d *Driver) instance(name string) (instance, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i, ok := d.state[name]
	return i, ok
}

// store puts an instance in state, or takes it out if its value is null.
func (d *Driver) store(name string, i instance) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lost {
		return
	}
	if i.value.IsNull() {
		delete(d.state, name)
		d.order = slices.DeleteFunc(d.order, func(other string) bool { return other == name })
		return
	}
	if _, known := d.state[name]; !known {
		d.order = append(d.order, name)
	}
	d.state[name] = i
}

var (
	catalog    = sandbox.DefaultCatalog()
	references = regexp.MustCompile(`\$\{[^}]+}`)
	constants  = map[string]string{
		"cluster": catalog.Clusters[0].ID(), "size": catalog.Sizes[0].ID(),
		"image": catalog.Images[0].ID(),
	}
)

// Expand fills in the references in a text.
func (d *Driver) Expand(text string) string {
	return references.ReplaceAllStringFunc(text, func(reference string) string {
		name := strings.Trim(reference, "${}")
		return cmp.Or(constants[name], d.Get(name))
	})
}

func concurrently[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
