package hostjob

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

var generationsScript = assemble("generations.sh")

// A Generation is one entry of a host's system profile.
type Generation struct {
	Number  int
	Created time.Time
	System  string
	// NixOSVersion is empty for a system that does not say.
	NixOSVersion string
	// Running says that the host runs System, or one of its specialisations.
	Running bool
	Closure []StorePath
}

// Generations returns at most count of a host's newest generations, newest first.
func Generations(ctx context.Context, conn *remote.Conn, count int) ([]Generation, error) {
	command := remote.Command{Script: generationsScript(), Args: []string{strconv.Itoa(count)}, Root: true}
	output, err := conn.Run(ctx, command, nil)
	if err != nil {
		return nil, err
	}
	var generations []Generation
	for messages := newMessageReader(bytes.NewReader(output)); ; {
		found, err := messages.next(nil)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return generations, nil
		} else if err != nil {
			return nil, err
		}
		generations = append(generations, Generation{
			Number:       found.status().Generation,
			Created:      time.Unix(int64(found.number(keyStarted)), 0),
			System:       found.text(keySystem),
			NixOSVersion: found.text(keyNixOSVersion),
			Running:      found.has(keyRunning),
			Closure:      found.closure(),
		})
	}
}
