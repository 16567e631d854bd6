package hostbuild

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// dryRunScript asks where Nix would get the paths on standard input from. Nix's errors are part of the answer.
// A store path may hold a question mark, which the shell must not expand.
const dryRunScript = `set -f; nix-store --realise --dry-run $(cat) 2>&1 || true`

// A Forecast is what a host would have to do to build a path.
type Forecast struct {
	// Builds are the derivations whose outputs neither the host nor its binary caches have.
	Builds []Derivation
	// FetchedSize is that of the paths that would come from the caches, unpacked, in bytes.
	FetchedSize int64
	// CacheError is Nix's complaint about a cache that it cannot reach. The rest is incomplete then.
	CacheError string
}

// Predict finds out what building output from a derivation would take, and changes nothing on the host.
//
// Nix's own dry run needs all derivations and their sources in the host's store, which in an installer is in memory.
// So the derivations are read here, and the host is only asked about their outputs, a level of inputs at a time.
func Predict(
	ctx context.Context, store nixstore.Store, conn *remote.Conn, derivation Derivation, output nixstore.Path,
) (Forecast, error) {
	store, done := store.Shared()
	defer done()
	graph := &graph{store: store, derivations: map[nixstore.Path]Derivation{}, seen: map[nixstore.Path]bool{}}

	var forecast Forecast
	var asked []nixstore.Path
	for level := map[nixstore.Path]Derivation{output: derivation}; len(level) > 0; {
		paths := slices.Sorted(maps.Keys(level))
		asked = append(asked, paths...)
		answer, err := dryRun(ctx, conn, paths)
		if err != nil || answer.cacheError != "" {
			return Forecast{CacheError: answer.cacheError}, err
		}
		next := map[nixstore.Path]Derivation{}
		for _, path := range answer.unavailable {
			if maker, ok := level[path]; ok && graph.visit(maker.Path) {
				forecast.Builds = append(forecast.Builds, maker)
				if err := graph.addInputs(ctx, maker, next); err != nil {
					return Forecast{}, cmp.Or(ctx.Err(), err)
				}
			}
		}
		level = next
	}
	// The closures of the levels overlap, so only one question about them all gives the size.
	answer, err := dryRun(ctx, conn, asked)
	forecast.FetchedSize = answer.fetchedSize
	return forecast, err
}

// A graph reads derivations in the local store, each once.
type graph struct {
	store       nixstore.Store
	derivations map[nixstore.Path]Derivation
	// seen has the outputs that are in a level, and the derivations that are to be built.
	seen map[nixstore.Path]bool
}

// visit reports whether the path is new.
func (g *graph) visit(path nixstore.Path) bool {
	isNew := !g.seen[path]
	g.seen[path] = true
	return isNew
}

// addInputs adds to a level the paths that a derivation needs and no level has, each with the derivation that makes it.
func (g *graph) addInputs(ctx context.Context, derivation Derivation, level map[nixstore.Path]Derivation) error {
	for path, names := range derivation.Inputs {
		input, known := g.derivations[path]
		if !known {
			var err error
			if input, err = ReadDerivation(ctx, g.store, path); err != nil {
				return err
			}
			g.derivations[path] = input
		}
		for _, name := range names {
			if output := input.Outputs[name]; output != "" && g.visit(output) {
				level[output] = input
			}
		}
	}
	return nil
}

// A dryRunAnswer is what Nix says of paths that it is asked to get.
type dryRunAnswer struct {
	unavailable []nixstore.Path
	fetchedSize int64
	cacheError  string
}

func dryRun(ctx context.Context, conn *remote.Conn, paths []nixstore.Path) (dryRunAnswer, error) {
	var input strings.Builder
	for _, path := range paths {
		input.WriteString(string(path) + "\n")
	}
	text, err := conn.Run(ctx, remote.Command{Script: dryRunScript, Root: true}, strings.NewReader(input.String()))
	return parseDryRun(string(text)), hostError(err)
}

var unpackedSize = regexp.MustCompile(`will be fetched \(.*, (\d{1,9}(?:\.\d+)?) ([KMG])iB unpacked\)`)

// parseDryRun passes over what it does not know, so another wording by a later Nix refuses no install.
func parseDryRun(text string) dryRunAnswer {
	var answer dryRunAnswer
	listsUnavailable := false
	for line := range strings.Lines(text) {
		line = printable(line)
		if path, err := nixstore.ParsePath(strings.TrimSpace(line)); err == nil {
			if listsUnavailable {
				answer.unavailable = append(answer.unavailable, path)
			}
			continue
		}
		listsUnavailable = strings.HasPrefix(line, "don't know how to build")
		if match := unpackedSize.FindStringSubmatch(line); match != nil {
			number, _ := strconv.ParseFloat(match[1], 64) // the pattern has checked it
			unit := map[string]float64{"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}[match[2]]
			answer.fetchedSize = int64(number * unit)
		}
		if start := strings.Index(line, "unable to download"); start >= 0 && !strings.Contains(line, "retrying") {
			answer.cacheError = line[start:]
		}
	}
	return answer
}
