package hostjob

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

var (
	generationSystemsScript = assemble("generation_systems.sh")
	markLeftScript          = assemble("mark_left.sh")
	readSecretsScript       = assemble("read_secrets.sh")
)

// A GenerationSystem is what a rollback needs to know of a generation.
type GenerationSystem struct {
	System  nixstore.Path
	Created time.Time
	// Left says that the generation has the note of MarkLeft.
	Left bool
}

// GenerationSystems returns the profile's generations, by number.
func GenerationSystems(ctx context.Context, conn *remote.Conn) (map[int]GenerationSystem, error) {
	output, err := conn.Run(ctx, remote.Command{Script: generationSystemsScript(), Root: true}, nil)
	if err != nil {
		return nil, err
	}
	generations := map[int]GenerationSystem{}
	for line := range strings.Lines(string(output)) {
		var (
			number  int
			path    string
			created int64
			left    bool
		)
		_, garbled := fmt.Sscanf(line, "%d %s %d %t", &number, &path, &created, &left)
		system, notAPath := nixstore.ParsePath(path)
		// Another profile's links, such as system-backup-1-link, and links that someone made by hand also match.
		if garbled == nil && notAPath == nil {
			generations[number] = GenerationSystem{System: system, Created: time.Unix(created, 0), Left: left}
		}
	}
	return generations, nil
}

// MarkLeft notes on the host that a rollback has left the generation with that number and system.
func MarkLeft(ctx context.Context, conn *remote.Conn, number int, system string) error {
	args := []string{strconv.Itoa(number), system}
	_, err := conn.Run(ctx, remote.Command{Script: markLeftScript(), Args: args, Root: true}, nil)
	return err
}

// ReadSecrets returns the first bytes of each file in SecretsDir and at the paths, joined by line breaks.
func ReadSecrets(ctx context.Context, conn *remote.Conn, bytes int, paths []string) ([]byte, error) {
	args := append([]string{strconv.Itoa(bytes)}, paths...)
	return conn.Run(ctx, remote.Command{Script: readSecretsScript(), Args: args, Root: true}, nil)
}
