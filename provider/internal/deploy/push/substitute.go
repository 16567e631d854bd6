package push

import (
	"context"
	_ "embed"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

//go:embed substitute.sh
var substituteScript string

// substitute has the host fetch what it can from its binary caches. That takes a
// session of its own, because a failing cache may end it, and the hold must last.
func substitute(ctx context.Context, conn *remote.Conn, h *hold, paths []nixstore.Path) error {
	s, err := startSession(ctx, conn, substituteScript, nixstore.ImpatientOptions()...)
	if err != nil {
		return err
	}
	defer s.Close()
	go func() { _, _ = s.Stdin.Write(nixstore.Request{}.Hello().Substitute(paths)) }()

	id, _, err := s.greeting()
	if err == nil {
		h.watch(id)
		err = s.replies.Hello()
	}
	if err == nil {
		_, err = s.replies.Paths()
	}
	return s.explain(err)
}
