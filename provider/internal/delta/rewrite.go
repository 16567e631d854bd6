package delta

import (
	"bytes"
	"errors"
	"io"
)

const (
	hashLength   = 32
	hashAlphabet = "0123456789abcdfghijklmnpqrsvwxyz"
	// longestName is the most that follows /nix/store/ in a store path.
	longestName = hashLength + 1 + 211
)

var inHashAlphabet = func() (table [256]bool) {
	for i := range len(hashAlphabet) {
		table[hashAlphabet[i]] = true
	}
	return table
}()

// A Rename says that the new data mentions the store path New where the old data
// probably mentions Old. Both are HASH-NAME, without the store's folder.
type Rename struct{ New, Old string }

// A rewriter turns new data into a guess at the old, by undoing renames. No byte moves,
// so a name is replaced only by one of the same length, and otherwise just its hash is.
type rewriter struct {
	source  io.Reader
	renames map[string]Rename // by the new hash
	// changes are the parts that were replaced, in order.
	changes []Span

	// buffer begins at offset in the data. It is rewritten up to ready, and Read has returned it up to taken.
	buffer       []byte
	offset       int64
	ready, taken int
	ended        bool
}

func newRewriter(source io.Reader, size int64, renames []Rename) *rewriter {
	r := &rewriter{
		source:  source,
		renames: make(map[string]Rename, len(renames)),
		buffer:  make([]byte, 0, min(size, 128<<10)+2*longestName),
	}
	for _, rename := range renames {
		r.renames[rename.New[:hashLength]] = rename
	}
	return r
}

func (r *rewriter) Read(p []byte) (int, error) {
	for r.taken == r.ready {
		if r.ended {
			return 0, io.EOF
		}
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.buffer[r.taken:r.ready])
	r.taken += n
	return n, nil
}

func (r *rewriter) fill() error {
	r.offset += int64(r.ready)
	r.buffer = r.buffer[:copy(r.buffer, r.buffer[r.ready:])]
	r.ready = 0
	r.taken = 0
	for len(r.buffer) < cap(r.buffer) && !r.ended {
		n, err := r.source.Read(r.buffer[len(r.buffer):cap(r.buffer)])
		r.buffer = r.buffer[:len(r.buffer)+n]
		r.ended = errors.Is(err, io.EOF)
		if err != nil && !r.ended {
			return err
		}
	}
	if r.ended {
		r.rewrite(len(r.buffer) - hashLength + 1)
		r.ready = len(r.buffer)
	} else {
		// A name that begins in the last bytes may go on in the next ones.
		r.ready = r.rewrite(len(r.buffer) - longestName)
	}
	if len(r.changes) > MaxCopies {
		return ErrTooManyCopies
	}
	return nil
}

// rewrite replaces the names that begin before limit, and returns where the next one could begin.
func (r *rewriter) rewrite(limit int) (at int) {
	if len(r.renames) == 0 {
		return limit
	}
	// The bytes from at up to checked are known to be in the alphabet.
	for checked := 0; at < limit; {
		// Looking from the end of a possible hash skips most of the data unread.
		last := at + hashLength - 1
		for last >= checked && inHashAlphabet[r.buffer[last]] {
			last--
		}
		isHash := last < checked
		checked = at + hashLength
		if !isHash {
			at = last + 1
			continue
		}
		rename, found := r.renames[string(r.buffer[at:at+hashLength])]
		if !found {
			at++
			continue
		}
		at += r.replace(at, rename)
		checked = at
	}
	return at
}

// replace returns the number of bytes that it replaced.
func (r *rewriter) replace(at int, rename Rename) int {
	old := rename.Old[:hashLength]
	otherVersion := len(rename.New) == len(rename.Old) && rename.New[hashLength:] != rename.Old[hashLength:]
	if otherVersion && bytes.HasPrefix(r.buffer[at:], []byte(rename.New)) {
		old = rename.Old
	}
	r.changes = append(r.changes, Span{Start: r.offset + int64(at), Size: int64(len(old))})
	return copy(r.buffer[at:], old)
}
