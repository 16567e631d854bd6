package nixstore

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Caps on the lengths that the other side announces, far above what real stores send.
const (
	maxText  = 1 << 14
	maxItems = 1 << 20
	maxSize  = 1 << 44
)

// ErrProtocol marks an answer that `nix-store --serve` would not give.
var ErrProtocol = errors.New("unexpected answer from nix-store --serve")

// A decoder reads Nix's wire format. After the first error it returns only zero values.
type decoder struct {
	r   *bufio.Reader
	err error
}

func (d *decoder) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) reject(format string, args ...any) {
	d.fail(fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...)))
}

func (d *decoder) read(p []byte) bool {
	if d.err == nil {
		_, err := io.ReadFull(d.r, p)
		d.fail(err)
	}
	return d.err == nil
}

func (d *decoder) number(limit int64) int64 {
	var raw [8]byte
	if !d.read(raw[:]) {
		return 0
	}
	n := binary.LittleEndian.Uint64(raw[:])
	if n > uint64(limit) {
		d.reject("got %d where at most %d fits", n, limit)
		return 0
	}
	return int64(n)
}

func (d *decoder) text() string {
	length := d.number(maxText)
	raw := make([]byte, length+padding(length))
	if !d.read(raw) {
		return ""
	}
	return string(raw[:length])
}

func (d *decoder) expect(want string) {
	if got := d.text(); got != want {
		d.reject("got %q in place of %q", got, want)
	}
}

// optionalPath reads a store path or the empty string.
func (d *decoder) optionalPath() Path {
	text := d.text()
	if text == "" {
		return ""
	}
	path, err := ParsePath(text)
	if err != nil {
		d.reject("%v", err)
	}
	return path
}

func (d *decoder) path() Path {
	path := d.optionalPath()
	if path == "" {
		d.reject("an empty store path")
	}
	return path
}

// decodeList grows its result as items arrive, so a false count allocates nothing.
func decodeList[T any](d *decoder, item func() T) (items []T) {
	for n := d.number(maxItems); n > 0 && d.err == nil; n-- {
		items = append(items, item())
	}
	return items
}
