package hostjob

import (
	"context"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// SetHold stores what Status.Held reports, in place of any earlier value. It outlasts a restart.
// An empty system ends the hold.
func SetHold(ctx context.Context, conn *remote.Conn, system nixstore.Path) error {
	_, err := conn.Run(ctx, remote.Command{Script: holdScript(), Args: []string{string(system)}, Root: true}, nil)
	return err
}
