package push

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// maxArgumentRequest is what fits in the arguments of a command, with room to spare.
	maxArgumentRequest = 48 << 10
	// maxListedPaths is far more than any system has.
	maxListedPaths = 1 << 20
	endInstruction = "end\n"
)

// timeouts let the host clean up after a deployer that has vanished.
type timeouts struct {
	// heartbeat is how often the host hears from us. After an idle time without that it ends
	// our imports, and keepPaths later it lets its garbage collector have the paths.
	heartbeat, idle, keepPaths time.Duration
}

// hostFacts are what a host says about itself when a control session begins.
type hostFacts struct {
	zstd bool
	// disk holds the store.
	disk    disk
	running nixstore.Path
}

// A control is the session that asks the host what it has. Every path that it asked
// about is safe from garbage collection until it ends. The zero value has no session to end.
type control struct {
	*hostSession // nil until the first request
	target       hostStore
	timeouts     timeouts
	// listsAtOnce has the first answer include the closure of the running system, so
	// that runningClosure takes no round trip. It must be set before the first request.
	listsAtOnce bool

	// running is that closure, once listed is set.
	running []nixstore.Path
	listed  bool

	// greeted is set once id and facts are.
	greeted bool
	id      string
	facts   hostFacts

	instructions chan string
	ended        chan struct{}

	mu      sync.Mutex
	watched []string
}

// newControl returns a session that starts with its first request.
func newControl(host hostStore, t timeouts) *control {
	return &control{target: host, timeouts: t, instructions: make(chan string, 16), ended: make(chan struct{})}
}

// start opens a session that outlives ctx, since the paths must stay safe after the push has returned.
func (c *control) start(ctx context.Context, request []byte) (err error) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	defer stop()
	c.hostSession, err = c.target.startOrDial(lasting, controlScript,
		fmt.Sprint(c.timeouts.idle.Seconds()),
		fmt.Sprint(c.timeouts.keepPaths.Seconds()),
		base64.StdEncoding.EncodeToString(request),
		fmt.Sprint(c.listsAtOnce))
	if err != nil {
		cancel()
		return err
	}
	go func() {
		defer close(c.ended)
		defer cancel()
		c.write()
	}()
	return nil
}

// write sends the instructions, and a heartbeat between them, until the last.
func (c *control) write() {
	ticker := time.NewTicker(c.timeouts.heartbeat)
	defer ticker.Stop()
	for {
		var instruction string
		select {
		case instruction = <-c.instructions:
		case <-ticker.C:
			instruction = c.watchInstruction()
		}
		if _, err := io.WriteString(c.Stdin, instruction); err != nil {
			return
		}
		if instruction == endInstruction {
			// A write returns once it is buffered. This second one returns only after the first has been sent.
			_, _ = io.WriteString(c.Stdin, "\n")
			return
		}
	}
}

func (c *control) send(instruction string) {
	select {
	case c.instructions <- instruction:
	case <-c.ended:
	}
}

// ask returns, in one round trip, which of the paths the host has, and its records of some of them.
func (c *control) ask(
	ctx context.Context, paths, described []nixstore.Path,
) (valid []nixstore.Path, infos []nixstore.Info, err error) {
	request := nixstore.Request{}.Valid(paths).Infos(described)
	if c.hostSession == nil {
		request = append(nixstore.Request{}.Hello(), request...)
		// The arguments reach the host a round trip sooner than any input.
		var inArguments []byte
		if len(request) <= maxArgumentRequest {
			inArguments, request = request, nil
		}
		if err := c.start(ctx, inArguments); err != nil {
			return nil, nil, err
		}
	}
	stop := context.AfterFunc(ctx, c.release)
	defer stop()
	if len(request) > 0 {
		c.send(fmt.Sprintf("ask %d\n%s", len(request), []byte(request)))
	}

	if !c.greeted {
		err = c.readFacts()
	}
	if err == nil {
		valid, err = c.replies.Paths()
	}
	if err == nil {
		infos, err = c.replies.Infos()
	}
	return valid, infos, c.explain(err)
}

func (c *control) readFacts() error {
	id, words, err := c.readGreeting()
	if err != nil {
		return err
	}
	if len(words) < 1+diskWords {
		return fmt.Errorf("%w: the host describes itself as %q", nixstore.ErrProtocol, words)
	}
	c.greeted = true
	c.id = id
	c.facts = hostFacts{zstd: words[0] == "yes", disk: parseDisk(words[1:])}
	// A host that is not NixOS names no system.
	c.facts.running, _ = nixstore.ParsePath(words[len(words)-1])
	if c.listsAtOnce {
		if err := c.readRunningClosure(); err != nil {
			return err
		}
	}
	return c.replies.Hello()
}

// runningClosure returns the paths of the system that the host runs, if any. It must follow an ask.
func (c *control) runningClosure(ctx context.Context) ([]nixstore.Path, error) {
	if c.listed || c.facts.running == "" {
		return c.running, nil
	}
	stop := context.AfterFunc(ctx, c.release)
	defer stop()
	c.send("list\n")
	err := c.readRunningClosure()
	return c.running, c.explain(err)
}

func (c *control) readRunningClosure() (err error) {
	c.running, err = readPathList(c.stdout)
	c.listed = err == nil
	return err
}

// readPathList reads lines up to an empty one, and returns those that are store paths.
func readPathList(r *bufio.Reader) (paths []nixstore.Path, err error) {
	for range maxListedPaths {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		if len(line) == 1 {
			return paths, nil
		}
		if path, err := nixstore.ParsePath(string(line[:len(line)-1])); err == nil {
			paths = append(paths, path)
		}
	}
	return nil, fmt.Errorf("%w: the running system has more than %d paths", nixstore.ErrProtocol, maxListedPaths)
}

// watch has the host end another session should the deployer vanish.
func (c *control) watch(id string) {
	c.mu.Lock()
	c.watched = append(c.watched, id)
	c.mu.Unlock()
	c.send(c.watchInstruction())
}

func (c *control) watchInstruction() string {
	return "watch " + strings.Join(c.watchedSessions(), " ") + "\n"
}

// watchedSessions returns the IDs of the sessions that were given to watch.
func (c *control) watchedSessions() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.watched)
}

// stop has the host end other sessions now.
func (c *control) stop(ids []string) {
	if len(ids) > 0 {
		c.send("stop " + strings.Join(ids, " ") + "\n")
	}
}

// release ends the session, and with it the protection of the paths.
// It waits for no answer, and at most a second for a link that is stalled.
func (c *control) release() {
	if c.hostSession == nil {
		return
	}
	giveUp := time.AfterFunc(time.Second, func() { _ = c.Close() })
	defer giveUp.Stop()
	c.send(endInstruction)
	<-c.ended
}
