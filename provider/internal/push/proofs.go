package push

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// proofs finds the pairs that differ only in the store paths that they mention, as after a mass rebuild. Undoing
// the renames in the new archive then gives the hash that the host has on record for the old one.
// The results are kept, since the hosts of a fleet mostly have the same pairs.
type proofs struct {
	// turn is held while proving. That never waits for a host, so no host can hold up another.
	turn chan struct{}
	// known has the copies of each pair that was tried, or nil if it differs in more.
	known map[proofKey][]delta.Copy
	// size counts the entries of known and their copies.
	size int
}

type proofKey struct {
	new, old         nixstore.Path
	newHash, oldHash string
}

func (p pair) key() proofKey {
	return proofKey{new: p.new.Path, old: p.old.Path, newHash: p.new.NarHash, oldHash: p.old.NarHash}
}

func newProofs() *proofs {
	return &proofs{turn: make(chan struct{}, 1), known: map[proofKey][]delta.Copy{}}
}

// prove adds the pairs that it can prove to bases, and returns the others.
func (f *proofs) prove(ctx context.Context, store nixstore.Store, pairs []pair, bases *hostBases) ([]pair, error) {
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f.size > delta.MaxCopies {
		clear(f.known)
		f.size = 0
	}
	var untried []pair
	for _, p := range pairs {
		_, tried := f.known[p.key()]
		switch {
		case tried || p.new.NarSize != p.old.NarSize:
		case p.new.NarHash == p.old.NarHash:
			f.remember(p, []delta.Copy{{Size: p.new.NarSize}})
		default:
			untried = append(untried, p)
		}
	}
	if err := f.try(ctx, store, untried); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(pairs), func(p pair) bool {
		copies := f.known[p.key()]
		bases.add(p, copies)
		return copies != nil
	}), nil
}

func (f *proofs) try(ctx context.Context, store nixstore.Store, pairs []pair) error {
	return readNewArchives(ctx, store, pairs, func(i int, archive io.Reader) error {
		p := pairs[i]
		if f.size > 2*delta.MaxCopies {
			return nil
		}
		sum, copies, err := delta.Guess(archive, p.new.NarSize, p.renames)
		if err != nil && !errors.Is(err, delta.ErrTooManyCopies) {
			return err
		}
		if err != nil || !isNarHash(p.old.NarHash, sum) {
			copies = nil
		}
		f.remember(p, copies)
		return nil
	})
}

func (f *proofs) remember(p pair, copies []delta.Copy) {
	f.known[p.key()] = copies
	f.size += 1 + len(copies)
}

// isNarHash reports whether a store's record of a hash, in base 16 or in Nix's base 32, is this SHA-256.
func isNarHash(recorded string, sum []byte) bool {
	digits := strings.TrimPrefix(recorded, "sha256:")
	return digits == hex.EncodeToString(sum) || digits == nixBase32(sum)
}

// nixBase32 writes bytes as one little-endian number, with its highest digit first.
func nixBase32(data []byte) string {
	const alphabet = "0123456789abcdfghijklmnpqrsvwxyz"
	var digits []byte
	var pending, bits uint
	for _, b := range data {
		pending |= uint(b) << bits
		for bits += 8; bits >= 5; bits -= 5 {
			digits = append(digits, alphabet[pending%32])
			pending /= 32
		}
	}
	if bits > 0 {
		digits = append(digits, alphabet[pending])
	}
	slices.Reverse(digits)
	return string(digits)
}
