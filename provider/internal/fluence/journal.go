package fluence

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"
)

// A process that is killed during a create has told nobody the new object's ID. So each create first writes a note
// with its idempotency key, and holds a lock on the note's file. A note that nobody has locked is abandoned. The next
// create with the same request takes it over, and gets the same object instead of a second one.
//
// A note outlasts its create, until the run ends in order. OpenTofu and remote backends save state only every
// 20 seconds, so a kill also loses the IDs of creates that had returned.

// A Journal says where a client keeps its notes. With no Dir it keeps none.
type Journal struct {
	Dir string
	// Scope tells apart the callers that share Dir. None sees another's notes.
	Scope string
	// Held reports whether some state is known to hold an object, which is then never taken over.
	Held func(id string) bool
}

// JournalDir returns the Dir of the journal in a CLI's data folder, .terraform.
func JournalDir(dataDir string) string { return filepath.Join(dataDir, "cloudless", "creates") }

// A Note is what is known of one create. It holds nothing of the request but the name.
type Note struct {
	File string `json:"-"`
	Noun string `json:"noun"`
	Name string `json:"name"`
	// Key is the idempotency key of the latest try.
	Key string `json:"key"`
	// APIKey is the fingerprint of the API key that the request was sent with.
	APIKey string `json:"api_key_fingerprint"`
	// Existing is, for a request that takes no key, the IDs of the objects that were there before it.
	Existing []string `json:"existing,omitempty"`
	// Receipt is empty until the reply has come.
	Receipt Receipt `json:"receipt"`
	// Reported is set if the ID went to a caller that was being stopped, and that may or may not have saved it.
	Reported bool `json:"reported,omitempty"`
	// Finished is set once the create has returned. Its caller may or may not have saved the ID before it was killed.
	Finished bool `json:"finished,omitempty"`
}

// An entry is a note that this process has locked, or will once it first saves it.
type entry struct {
	Note
	operation *Operation // nil for an entry that is never saved
	file      *os.File
	resumed   bool // it was abandoned, so its request may have taken effect
	delivered bool // the caller has the ID
}

// An Operation holds the notes of the creates that make up one change of one resource.
type Operation struct {
	client *Client

	mu       sync.Mutex
	entries  []*entry
	warnings []error
}

type operationKey struct{}

// Begin returns a context in which creates keep notes, until End.
func (c *Client) Begin(ctx context.Context) (context.Context, *Operation) {
	o := &Operation{client: c}
	if c.config.Journal.Dir == "" {
		return ctx, o
	}
	return context.WithValue(ctx, operationKey{}, o), o
}

// End keeps the notes of the objects that the caller knows of locked until EndRun, unless it is being stopped and may
// fail to save them. It unlocks all others for the next run, and returns what the user should be warned of.
func (o *Operation) End(stopping bool) []error {
	for _, e := range o.entries {
		switch {
		case e.file == nil:
		case e.delivered && !stopping:
			e.Finished = true
			e.save()
			o.client.finished.add(e)
		default:
			e.Reported = e.Reported || e.delivered
			e.save()
			e.file.Close()
		}
	}
	return o.warnings
}

// EndRun removes the notes of the creates that have returned. Call it when the CLI ends the run in order.
func (c *Client) EndRun() {
	c.finished.mu.Lock()
	defer c.finished.mu.Unlock()
	for _, e := range c.finished.entries {
		e.remove()
	}
	c.finished.entries = nil
}

// finishedNotes are the notes of this run's creates that have returned.
type finishedNotes struct {
	mu      sync.Mutex
	entries []*entry
}

func (f *finishedNotes) add(e *entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.entries = append(f.entries, e)
}

// TakenOver returns the notes of the objects that the caller got from an earlier run.
func (o *Operation) TakenOver() []Note {
	var notes []Note
	for _, e := range o.entries {
		if e.resumed && e.delivered {
			notes = append(notes, e.Note)
		}
	}
	return notes
}

func (o *Operation) add(e *entry) *entry {
	if o != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		e.operation = o
		o.entries = append(o.entries, e)
	}
	return e
}

func (o *Operation) warn(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.warnings = append(o.warnings, err)
}

// operationOf returns nil outside Begin and End.
func operationOf(ctx context.Context) *Operation {
	o, _ := ctx.Value(operationKey{}).(*Operation)
	return o
}

// newKey draws an idempotency key, and saves it before any request carries it.
func (e *entry) newKey() {
	e.Key = uuid.NewString()
	e.save()
}

// save appends the note as a line, so that a crash in the middle leaves the one before it whole.
// A folder that cannot be written must not stop an apply, so a failure is a warning.
func (e *entry) save() {
	if e.operation == nil {
		return
	}
	line, err := json.Marshal(e.Note)
	if err == nil && e.file == nil {
		e.file, err = createLocked(e.File)
	}
	if err == nil {
		_, err = e.file.Write(append([]byte("\n"), line...))
	}
	if err == nil {
		err = e.file.Sync()
	}
	if err != nil {
		e.operation.warn(fmt.Errorf("a killed run could not have been finished, since its note cannot be saved: %w",
			err))
		e.operation = nil
	}
}

func (e *entry) remove() {
	if e.file != nil {
		os.Remove(e.File)
		e.file.Close()
		e.file = nil
	}
}

func createLocked(name string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(name))
	}
	return file, nil
}

// lockAbandoned locks and reads a note, or returns nil if a create has it locked or has removed it.
func lockAbandoned(name string) *entry {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil
	}
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		// It is read by name, which fails if its owner removed it between the opening and the locking.
		if note, ok := readNote(name); ok {
			return &entry{Note: note, file: file, resumed: true}
		}
	}
	file.Close()
	return nil
}

// readNote returns the last whole line of a note's file.
func readNote(name string) (_ Note, ok bool) {
	data, _ := os.ReadFile(name)
	for _, line := range slices.Backward(bytes.Split(data, []byte("\n"))) {
		if note := (Note{File: name}); json.Unmarshal(line, &note) == nil {
			return note, true
		}
	}
	return Note{}, false
}

// ReadNotes returns the notes in a journal's Dir, of any scope, abandoned or not. It takes no lock, since a create
// would pass over a note that another process has locked.
func ReadNotes(dir string) []Note {
	var notes []Note
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if note, ok := readNote(filepath.Join(dir, file.Name())); ok {
			notes = append(notes, note)
		}
	}
	return notes
}

func digest(parts ...any) string {
	// The parts are strings and request bodies, which always encode.
	encoded, _ := json.Marshal(parts)
	return fmt.Sprintf("%.12x", sha256.Sum256(encoded))
}

// scopePrefix starts the file name of every note of this client.
func (c *Client) scopePrefix() string { return digest(c.config.Endpoint, c.config.Journal.Scope) + "-" }

// notePrefix starts the file name of every note of one request.
func (x *collection[T]) notePrefix(request any) string {
	return x.client.scopePrefix() + digest(x.path, request) + "-"
}

// scan calls visit, under its lock, on each abandoned note whose file name has the prefix.
// It stops at the first for which visit returns true, and returns that one still locked.
func (c *Client) scan(prefix string, visit func(*entry) bool) *entry {
	if c.config.Journal.Dir == "" {
		return nil
	}
	// A scan locks each note for a moment, and another in this process would take that for a living create.
	c.scanning.Lock()
	defer c.scanning.Unlock()
	files, _ := os.ReadDir(c.config.Journal.Dir)
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), prefix) {
			continue
		}
		e := lockAbandoned(filepath.Join(c.config.Journal.Dir, file.Name()))
		if e == nil {
			continue
		}
		if visit(e) {
			return e
		}
		e.file.Close()
	}
	return nil
}

func (c *Client) abandoned(prefix string) []Note {
	var notes []Note
	c.scan(prefix, func(e *entry) bool {
		notes = append(notes, e.Note)
		return false
	})
	return notes
}

// AbandonedNotes returns the notes of the creates that did not finish, and that no run is finishing.
func (c *Client) AbandonedNotes() []Note { return c.abandoned(c.scopePrefix()) }

// DropNotes removes the abandoned notes of objects that have reached state after all.
func (c *Client) DropNotes(ids ...string) {
	c.scan(c.scopePrefix(), func(e *entry) bool {
		if e.Receipt.ID != "" && HasID(ids, e.Receipt.ID) {
			os.Remove(e.File)
		}
		return false
	})
}

// dropOwnNotes removes the chosen ones of this operation's notes, which stand for nothing that exists.
func dropOwnNotes(ctx context.Context, chosen func(*entry) bool) {
	if o := operationOf(ctx); o != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, e := range o.entries {
			if chosen(e) {
				e.remove()
			}
		}
	}
}

// canResume reports whether an earlier run left a note of this request.
func (x *collection[T]) canResume(request any) bool {
	return len(x.client.abandoned(x.notePrefix(request))) > 0
}

// createOnce makes an object, unless an earlier run left a note of the same request: then it also returns the object
// that the earlier run made, as it is now. send passes the entry on in its request, which saves it before
// the first try.
// Where the API takes no key, send only looks for the object if the entry is resumed, and may return ErrGone.
func (x *collection[T]) createOnce(
	ctx context.Context, name string, request any, send func(*entry) (Receipt, error),
) (_ Receipt, resumed *T, _ error) {
	o := operationOf(ctx)
	prefix := x.notePrefix(request)
	for o != nil {
		e := x.client.scan(prefix, func(*entry) bool { return true })
		if e == nil {
			break
		}
		item, err := x.resume(ctx, o.add(e), send)
		if err != nil {
			return Receipt{}, nil, err
		}
		if item != nil {
			e.delivered = true
			return e.Receipt, item, nil
		}
	}

	file := filepath.Join(x.client.config.Journal.Dir, prefix+rand.Text()+".json")
	e := o.add(&entry{Note: Note{File: file, Noun: x.noun, Name: name, APIKey: x.client.KeyFingerprint()}})
	receipt, err := send(e)
	if err == nil {
		e.Receipt = receipt
		e.delivered = true
		e.save()
	} else if _, uncertain := errors.AsType[*UncertainError](err); !uncertain {
		e.remove()
	}
	return receipt, nil, err
}

// resume returns the object of an abandoned note, or nil if there is none to take over.
func (x *collection[T]) resume(ctx context.Context, e *entry, send func(*entry) (Receipt, error)) (*T, error) {
	c := x.client
	if e.APIKey != c.KeyFingerprint() {
		// The other key may be another account's, whose note must stay for it.
		all, err := x.list(ctx, nil)
		if !slices.ContainsFunc(all, func(item T) bool { return item.object().Name == e.Name }) {
			return nil, err
		}
	}
	if e.Receipt.ID == "" {
		receipt, err := send(e)
		// A repeat of a request that took effect gets its first reply, so a refusal shows that nothing is there.
		refused := Refused(err) && !unauthorised(err)
		if refused || errors.Is(err, ErrGone) {
			e.remove()
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		e.Receipt = receipt
		e.save()
	}

	item, err := x.getNew(ctx, e.Receipt.ID)
	if IgnoreGone(err) != nil {
		return nil, err
	}
	gone := err != nil || item.object().Status.Ending()
	// Someone who has renamed the object has made it theirs.
	if !gone && item.object().Name == e.Name && !c.config.Journal.Held(e.Receipt.ID) {
		return &item, nil
	}
	if gone && !e.Reported {
		if left, _ := c.RemainingResources(ctx, e.Receipt.Created); len(left.IDs()) > 0 {
			operationOf(ctx).warn(fmt.Errorf(
				"the %s %s that a killed run made is gone, but its disks and addresses are still billed: "+
					"%s", e.Noun, e.Name, strings.Join(left.IDs(), ", ")))
		}
	}
	e.remove()
	return nil, nil
}

// getNew is get for an object that may have been created a moment ago, and not be listed yet.
func (x *collection[T]) getNew(ctx context.Context, id string) (T, error) {
	for start := time.Now(); ; {
		item, err := x.get(ctx, id)
		if !errors.Is(err, ErrGone) || errors.Is(err, ErrRemoved) || time.Since(start) > visibilityLag {
			return item, err
		}
	}
}

// DiscardAbandonedDrafts frees disks, addresses, groups or subnets from the drafts that killed runs left behind.
// Such a draft is free, but what it holds can be neither deleted nor given to another VM.
func (c *Client) DiscardAbandonedDrafts(ctx context.Context, holding ...string) error {
	return c.deleteAbandonedVMs(ctx, holding, func(vm VM) bool { return vm.Status == Draft })
}

// EndAbandonedVMs frees a boot disk from the VM that a killed relaunch left behind, also if that runs.
func (c *Client) EndAbandonedVMs(ctx context.Context, bootDiskID string) error {
	return c.deleteAbandonedVMs(ctx, []string{bootDiskID}, func(vm VM) bool { return !vm.Status.ended() })
}

// deleteAbandonedVMs deletes the chosen ones of the VMs that have an abandoned note and hold one of the objects.
func (c *Client) deleteAbandonedVMs(ctx context.Context, holding []string, chosen func(VM) bool) error {
	for _, note := range c.AbandonedNotes() {
		if note.Noun != c.vms.noun {
			continue
		}
		id, err := c.vmOf(ctx, note, holding, chosen)
		if err != nil {
			return err
		}
		if id == "" {
			continue
		}
		// A create may have taken the note over meanwhile.
		e := c.scan(filepath.Base(note.File), func(*entry) bool { return true })
		if e == nil {
			continue
		}
		if err := c.DeleteVM(ctx, id, e.Receipt.Created); err != nil {
			e.file.Close()
			return err
		}
		e.remove()
	}
	return nil
}

// vmOf returns the ID of a note's VM if that is a chosen one and holds one of the objects, or "".
func (c *Client) vmOf(ctx context.Context, note Note, holding []string, chosen func(VM) bool) (string, error) {
	vms, err := c.VMs(ctx)
	for _, vm := range vms {
		isNoted := vm.Name == note.Name && (note.Receipt.ID == "" || SameID(vm.ID, note.Receipt.ID))
		if !chosen(vm) || !isNoted || c.config.Journal.Held(vm.ID) {
			continue
		}
		nics, err := c.Interfaces(ctx, vm.ID)
		if err != nil && !Refused(err) {
			return "", err
		}
		parts := append([]string{vm.BootDiskID}, vm.DataDiskIDs...)
		for _, nic := range nics {
			parts = append(parts, nic.PublicIPID, nic.SecurityGroupID, nic.SubnetID)
		}
		if slices.ContainsFunc(parts, func(id string) bool { return id != "" && HasID(holding, id) }) {
			return vm.ID, nil
		}
	}
	return "", err
}
