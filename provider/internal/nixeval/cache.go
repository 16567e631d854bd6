package nixeval

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// This file decides when an earlier result may stand for an evaluation. Nix's own cache cannot serve, since
// `nix eval --apply` never answers from it. A pure evaluation depends only on what keyInputs lists, so a result
// is stored under the hash of that. Any doubt or failure on the way means that Nix evaluates.

// cacheVariable switches the cache off.
const cacheVariable = "CLOUDLESS_EVALUATION_CACHE"

// CacheHit is the line that a request's Log gets in place of an evaluation.
const CacheHit = "using the cached evaluation, since nothing has changed"

func cacheIsOn() (bool, error) {
	switch text := os.Getenv(cacheVariable); strings.ToLower(strings.TrimSpace(text)) {
	case "", "on", "1", "true", "yes":
		return true, nil
	case "off", "0", "false", "no":
		return false, nil
	default:
		return false, fmt.Errorf("%s is %q; set it to on or off", cacheVariable, text)
	}
}

// runCached returns the stored result of the evaluation, or else runs it and stores the result.
func (e evaluation) runCached(ctx context.Context) (description, error) {
	on, err := cacheIsOn()
	if err != nil {
		return description{}, err
	}
	if !on {
		return e.run(ctx)
	}
	files, folderErr := openCacheFolder()
	key, keyErr := e.key(ctx)
	if err := errors.Join(folderErr, keyErr); err != nil {
		e.req.log("evaluating without the cache: " + strings.Join(strings.Fields(err.Error()), " "))
		return e.run(ctx)
	}

	var stored description
	if files.load(key, &stored) && stored.isInStore(ctx) {
		e.req.log(CacheHit)
		return stored, nil
	}
	result, err := e.run(ctx)
	if err != nil {
		return description{}, err
	}
	if err := e.checkStorable(ctx, key); err != nil {
		e.req.log("the evaluation is not cached: " + err.Error())
	} else if err := files.store(key, result); err != nil {
		e.req.log("the evaluation is not cached: " + err.Error())
	}
	return result, nil
}

// isInStore reports whether the derivations are valid, and with them all that they are built from.
func (d description) isInStore(ctx context.Context) bool {
	store, done := nixstore.Store{}.Shared()
	defer done()
	isValid := func(out *output) bool {
		derivation, err := nixstore.ParsePath(out.Derivation)
		if err != nil {
			return false
		}
		valid, err := store.Has(ctx, derivation)
		return valid && err == nil
	}
	return d.System != nil && isValid(d.System) && (d.DiskScript == nil || isValid(d.DiskScript))
}

// checkStorable returns an error unless the evaluation that has just run is the one that key describes.
func (e evaluation) checkStorable(ctx context.Context, key cacheKey) error {
	// Nix has logged all that it will say below during the evaluation.
	e.req.Log = nil
	// The flake and the user's consent are in the key, so a later hit need not repeat this check.
	accepted, err := flakeSettings(ctx, e.req, e.nix.release, e.local)
	if err != nil {
		return err
	}
	if !allowsReuse(accepted) {
		return errors.New("the flake's nixConfig makes it impure")
	}
	after, err := e.key(ctx)
	if err == nil && after != key {
		return errors.New("the flake or Nix's settings changed while it ran")
	}
	return err
}

// keyInputs is all that the result of a pure evaluation depends on.
type keyInputs struct {
	// Function is select.nix. A change to how Go reads its result or Nix's log needs a new name for the cacheFolder.
	Function string

	Name      string
	Values    []byte
	Installer bool
	Arguments []string

	// Metadata has the hash and revision of the flake and of each input, after overrides, and the store's folder.
	Metadata string

	Nix      string
	Settings map[string]setting
	// SavedAnswers say which settings of the flake's nixConfig apply.
	SavedAnswers map[string]map[string]bool
	// AbortOnWarn and Home are what a pure evaluation reads of the environment. Old releases expand ~ in paths.
	AbortOnWarn, Home string
}

// key hashes the evaluation's inputs as they are now. It returns an error if the result may depend on more.
func (e evaluation) key(ctx context.Context) (cacheKey, error) {
	if !allowsReuse(e.req.Arguments) {
		return cacheKey{}, errors.New("its arguments make it impure, name another store or ask for a fresh result")
	}
	settings, err := nixSettings(ctx, e.req, e.nix.release)
	if err != nil {
		return cacheKey{}, err
	}
	if !evaluatesPurely(settings) {
		return cacheKey{}, errors.New("the settings of Nix make it impure")
	}
	// Tokens change often, and only grant access to inputs that are pinned.
	delete(settings, "access-tokens")
	metadata, err := e.metadata(ctx)
	if err != nil {
		return cacheKey{}, err
	}
	hash := sha256.New()
	err = json.NewEncoder(hash).Encode(keyInputs{
		Function:     selectFunction,
		Name:         e.req.Flake.Name,
		Values:       e.req.Values,
		Installer:    e.req.Installer,
		Arguments:    e.req.Arguments,
		Metadata:     metadata,
		Nix:          e.nix.banner,
		Settings:     settings,
		SavedAnswers: savedAnswers(),
		AbortOnWarn:  os.Getenv("NIX_ABORT_ON_WARN"),
		Home:         os.Getenv("HOME"),
	})
	return cacheKey(hash.Sum(nil)), err
}

// noReuse names the flags and settings under which an earlier result does not count: those that let an evaluation
// read more than its flake, those that name another store, and those that ask Nix to do its work again.
var noReuse = []string{
	"impure", "pure-eval", "allow-unsafe-native-code-during-evaluation", "plugin-files",
	"store", "eval-store",
	"refresh", "repair",
}

// allowsReuse reports whether Nix's arguments name none of noReuse, in any spelling and with any value.
func allowsReuse(args []string) bool {
	return !slices.ContainsFunc(args, func(arg string) bool {
		for _, prefix := range []string{"--", "no-", "extra-"} {
			arg = strings.TrimPrefix(arg, prefix)
		}
		return slices.Contains(noReuse, arg)
	})
}

func evaluatesPurely(settings map[string]setting) bool {
	pure, _ := settings["pure-eval"].Value.(bool)
	runsPrograms, _ := settings["allow-unsafe-native-code-during-evaluation"].Value.(bool)
	plugins, _ := settings["plugin-files"].Value.([]any)
	return pure && !runsPrograms && len(plugins) == 0
}

// metadata returns Nix's description of the flake and its inputs, or an error if that does not pin them all.
// Nix locks the flake for this as it does for nix eval, so what flake.lock lacks is resolved anew each time.
func (e evaluation) metadata(ctx context.Context) (string, error) {
	args := slices.Concat([]string{"flake", "metadata", "--json", "--no-write-lock-file", e.reference}, e.req.Arguments)
	out, err := runNix(ctx, e.req.log, args...)
	if err != nil {
		return "", err
	}
	if err := checkPinned(out); err != nil {
		return "", err
	}
	// A copy of the flake lies in a new folder each time, which the evaluation cannot see.
	return strings.ReplaceAll(string(out), filepath.Base(e.scratch), "scratch"), nil
}

// A lockedSource is the `locked` of a flake or of an input.
type lockedSource struct {
	Type    string `json:"type"`
	Path    string `json:"path"`
	Rev     string `json:"rev"`
	NarHash string `json:"narHash"`
}

// namesContent reports whether the source stands for one content only. A folder's rev is any text that its user gave.
func (s lockedSource) namesContent() bool {
	return s.NarHash != "" || (s.Rev != "" && s.Type != "path")
}

// checkPinned returns an error if the metadata can stay the same while a source changes.
// A Nix that reads sources in place gives no hash for a dirty tree.
func checkPinned(metadata []byte) error {
	var flake struct {
		Locked lockedSource `json:"locked"`
		Locks  struct {
			Root  string `json:"root"`
			Nodes map[string]struct {
				Locked lockedSource `json:"locked"`
				// Parent is set, since Nix 2.26, for a relative path that is read from the source of that flake.
				Parent []string `json:"parent"`
			} `json:"nodes"`
		} `json:"locks"`
	}
	if err := json.Unmarshal(metadata, &flake); err != nil {
		return fmt.Errorf("cannot read what nix flake metadata printed: %w", err)
	}
	if !flake.Locked.namesContent() || len(flake.Locks.Nodes) == 0 {
		return errors.New("this Nix gives no hash of the flake")
	}
	for name, node := range flake.Locks.Nodes {
		withinParent := node.Parent != nil && node.Locked.Type == "path" && !filepath.IsAbs(node.Locked.Path)
		if name != flake.Locks.Root && !withinParent && !node.Locked.namesContent() {
			return fmt.Errorf("this Nix gives no hash of the input %q", name)
		}
	}
	return nil
}
