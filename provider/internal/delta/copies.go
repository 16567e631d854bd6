package delta

import (
	"crypto/sha256"
	"errors"
	"io"
)

// MaxCopies bounds the memory that the copies of one piece of data take, to 12 MB.
const MaxCopies = 1 << 19

// ErrTooManyCopies says that the new data differs from the old in more than MaxCopies places.
var ErrTooManyCopies = errors.New("the data differs in too many places")

// A Copy says that Size bytes at offset New in the new data equal those at offset Old in the old.
// Lists of them are in the order of the new data, where they do not overlap.
type Copy struct{ New, Old, Size int64 }

func (c Copy) end() int64 { return c.New + c.Size }

// shift is how much further along the old data is than the new.
func (c Copy) shift() int64 { return c.Old - c.New }

// within returns the part of the copy that lies from start to end in the new data. Its size may be zero.
func (c Copy) within(start, end int64) Copy {
	start = max(start, c.New)
	return Copy{New: start, Old: start + c.shift(), Size: max(min(end, c.end())-start, 0)}
}

// Guess undoes renames in size bytes of new data, and returns the SHA-256 of
// the result. If that is the hash of the old data, then the copies hold.
func Guess(data io.Reader, size int64, renames []Rename) (sum []byte, copies []Copy, err error) {
	guess := newRewriter(data, size, renames)
	hash := sha256.New()
	if _, err := io.CopyBuffer(hash, guess, make([]byte, min(size+1, 32<<10))); err != nil {
		return nil, nil, err
	}
	return hash.Sum(nil), without([]Copy{{Size: size}}, guess.changes), nil
}

// without cuts parts of the new data, given in order, out of copies.
func without(copies []Copy, parts []Span) (left []Copy) {
	keep := func(c Copy) {
		if c.Size >= minRepeat {
			left = append(left, c)
		}
	}
	for _, c := range copies {
		for len(parts) > 0 && parts[0].Start < c.end() {
			keep(c.within(c.New, parts[0].Start))
			if parts[0].end() > c.end() {
				// The part reaches into the next copy too.
				c.Size = 0
				break
			}
			c = c.within(parts[0].end(), c.end())
			parts = parts[1:]
		}
		keep(c)
	}
	return left
}
