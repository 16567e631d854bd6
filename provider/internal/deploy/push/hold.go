package push

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

//go:embed hold.sh
var holdScript string

// hostFacts are what a host says about itself when a hold begins.
type hostFacts struct {
	zstd bool
	// free is the room in its store, or -1 where the file system does not say.
	free    int64
	running nixstore.Path
}

// A hold is the session that asks the host what it has. All that it asked about is safe from garbage collection until it ends.
type hold struct {
	*session
	id      string
	facts   hostFacts
	greeted bool

	instructions chan string
	ended        chan struct{}

	mu      sync.Mutex
	watched []string
}

// startHold returns a hold that outlives ctx.
func startHold(ctx context.Context, conn *remote.Conn, t tuning) (*hold, error) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	defer stop()
	session, err := startSession(lasting, conn, holdScript, fmt.Sprint(t.patience.Seconds()), fmt.Sprint(t.linger.Seconds()))
	if err != nil {
		cancel()
		return nil, err
	}
	h := &hold{session: session, instructions: make(chan string, 16), ended: make(chan struct{})}
	go func() {
		defer close(h.ended)
		defer cancel()
		h.write(t.heartbeat)
	}()
	return h, nil
}

const endInstruction = "end\n"

func (h *hold) write(heartbeat time.Duration) {
	ticker := time.NewTicker(heartbeat)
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
	stop := context.AfterFunc(ctx, h.release)
	defer stop()
	var request nixstore.Request
	if !h.greeted {
		request = request.Hello()
	}
	request = request.Valid(paths).Infos(described)
	h.send(fmt.Sprintf("ask %d\n%s", len(request), []byte(request)))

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
	h.mu.Lock()
	defer h.mu.Unlock()
	return "watch " + strings.Join(h.watched, " ") + "\n"
}

// sessions returns the IDs of the hold and of all that it watches.
func (h *hold) sessions() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.greeted {
		return nil
	}
	return append([]string{h.id}, h.watched...)
}

func (h *hold) stop(ids []string) {
	if len(ids) > 0 {
		h.send("stop " + strings.Join(ids, " ") + "\n")
	}
}

// release lets go of the paths. It waits for no answer, and not for long on a link that takes nothing.
func (h *hold) release() {
	giveUp := time.AfterFunc(time.Second, func() { _ = h.Close() })
	defer giveUp.Stop()
	h.send(endInstruction)
	<-h.ended
}
