package push

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

//go:embed hold.sh
var holdScript string

const (
	// maxEarlyQuestion is what fits in the arguments of a command, with room to spare.
	maxEarlyQuestion = 48 << 10
	endInstruction   = "end\n"
)

// hostFacts are what a host says about itself when a hold begins.
type hostFacts struct {
	zstd bool
	// free is the room in its store, or -1 where the file system does not say.
	free    int64
	running nixstore.Path
}

// A hold is the session that asks the host what it has. All that it asked about is safe from garbage collection until it ends.
type hold struct {
	*session // nil until the first question
	via      *remote.Conn
	root     string
	tuning   tuning

	id      string
	facts   hostFacts
	greeted bool

	instructions chan string
	ended        chan struct{}

	mu      sync.Mutex
	watched []string
}

// newHold returns a hold that begins with its first question.
func newHold(conn *remote.Conn, root string, t tuning) *hold {
	return &hold{via: conn, root: root, tuning: t, instructions: make(chan string, 16), ended: make(chan struct{})}
}

// start opens a session that outlives ctx.
func (h *hold) start(ctx context.Context, question []byte) (err error) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	defer stop()
	h.session, err = insistOnSession(lasting, h.via, h.root, holdScript,
		fmt.Sprint(h.tuning.patience.Seconds()), fmt.Sprint(h.tuning.linger.Seconds()), base64.StdEncoding.EncodeToString(question))
	if err != nil {
		cancel()
		return err
	}
	go func() {
		defer close(h.ended)
		defer cancel()
		h.write()
	}()
	return nil
}

func (h *hold) write() {
	ticker := time.NewTicker(h.tuning.heartbeat)
	defer ticker.Stop()
	for {
		var instruction string
		select {
		case instruction = <-h.instructions:
		case <-ticker.C:
			instruction = h.watchInstruction()
		}
		if _, err := io.WriteString(h.Stdin, instruction); err != nil {
			return
		}
		if instruction == endInstruction {
			// The first write returned when it was taken up; this one does when it has been sent.
			_, _ = io.WriteString(h.Stdin, "\n")
			return
		}
	}
}

func (h *hold) send(instruction string) {
	select {
	case h.instructions <- instruction:
	case <-h.ended:
	}
}

// ask returns, in one round trip, which of the paths the host has, and its records of some of them.
func (h *hold) ask(ctx context.Context, paths, described []nixstore.Path) (valid []nixstore.Path, infos []nixstore.Info, err error) {
	request := nixstore.Request{}.Valid(paths).Infos(described)
	if h.session == nil {
		request = append(nixstore.Request{}.Hello(), request...)
		var early []byte
		if len(request) <= maxEarlyQuestion {
			early, request = request, nil
		}
		if err := h.start(ctx, early); err != nil {
			return nil, nil, err
		}
	}
	stop := context.AfterFunc(ctx, h.release)
	defer stop()
	if len(request) > 0 {
		h.send(fmt.Sprintf("ask %d\n%s", len(request), []byte(request)))
	}

	if !h.greeted {
		err = h.greet()
	}
	if err == nil {
		valid, err = h.replies.Paths()
	}
	if err == nil {
		infos, err = h.replies.Infos()
	}
	return valid, infos, h.explain(err)
}

func (h *hold) greet() error {
	id, words, err := h.greeting()
	if err != nil {
		return err
	}
	if len(words) < 4 {
		return fmt.Errorf("%w: the host describes itself as %q", nixstore.ErrProtocol, words)
	}
	h.id, h.greeted, h.facts = id, true, hostFacts{zstd: words[0] == "yes", free: -1}
	if blocks, _ := strconv.ParseInt(words[3], 10, 64); blocks > 0 {
		available, _ := strconv.ParseInt(words[1], 10, 64)
		blockSize, _ := strconv.ParseInt(words[2], 10, 64)
		h.facts.free = available * blockSize
	}
	h.facts.running, _ = nixstore.ParsePath(words[len(words)-1])
	return h.replies.Hello()
}

// watch has the host end another session should the deployer vanish.
func (h *hold) watch(id string) {
	h.mu.Lock()
	h.watched = append(h.watched, id)
	h.mu.Unlock()
	h.send(h.watchInstruction())
}

func (h *hold) watchInstruction() string {
	return "watch " + strings.Join(h.others(), " ") + "\n"
}

// others returns the IDs of the sessions that the hold watches.
func (h *hold) others() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.watched)
}

func (h *hold) stop(ids []string) {
	if len(ids) > 0 {
		h.send("stop " + strings.Join(ids, " ") + "\n")
	}
}

// release lets go of the paths. It waits for no answer, and not for long on a link that takes nothing.
func (h *hold) release() {
	if h.session == nil {
		return
	}
	giveUp := time.AfterFunc(time.Second, func() { _ = h.Close() })
	defer giveUp.Stop()
	h.send(endInstruction)
	<-h.ended
}
