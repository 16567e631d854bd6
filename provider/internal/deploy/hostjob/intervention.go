package hostjob

import (
	"context"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

var (
	generationSystemsScript = assemble("generation_systems.sh")
	readSecretsScript       = assemble("read_secrets.sh")
)

// GenerationSystems returns the system of each of the profile's generations, by number.
func GenerationSystems(ctx context.Context, conn *remote.Conn) (map[int]nixstore.Path, error) {
	output, err := conn.Run(ctx, remote.Command{Script: generationSystemsScript, Root: true}, nil)
	if err != nil {
		return nil, err
	}
	systems := map[int]nixstore.Path{}
	for line := range strings.Lines(string(output)) {
		first, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		number, notANumber := strconv.Atoi(first)
		system, notAPath := nixstore.ParsePath(rest)
		// Another profile's links, such as system-backup-1-link, and links that someone made by hand also match.
		if notANumber == nil && notAPath == nil {
			systems[number] = system
		}
	}
	return systems, nil
}

// ReadSecrets returns the first bytes of each file in SecretsDir and at the paths, joined by line breaks.
func ReadSecrets(ctx context.Context, conn *remote.Conn, bytes int, paths []string) ([]byte, error) {
	args := append([]string{strconv.Itoa(bytes)}, paths...)
	return conn.Run(ctx, remote.Command{Script: readSecretsScript, Args: args, Root: true}, nil)
}
