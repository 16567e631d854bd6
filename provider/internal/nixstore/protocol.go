package nixstore

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

const (
	clientMagic = 0x390c9deb
	serverMagic = 0x5452eecb

	// Version 2.5 brought the import that streams and keeps signatures.
	oldestVersion = 0x205
	ourVersion    = 0x207

	commandValid   = 1
	commandInfos   = 2
	commandDump    = 3
	commandClosure = 7
	commandImport  = 9
)

// A Request is any number of commands for `nix-store --serve`. The server answers
// them in order, so they can all be sent before the first answer is read.
// Each method appends one command, and names the method of Replies that reads its answer.
type Request []byte

// Hello must be the first command. See Replies.Hello.
func (r Request) Hello() Request { return r.number(clientMagic).number(ourVersion) }

// Valid asks which paths are in the store. A server started with --write also
// keeps all of them, present or not, from garbage collection until it exits. See Replies.Paths.
func (r Request) Valid(paths []Path) Request {
	const lock, substitute = 1, 0
	return appendList(r.number(commandValid).number(lock).number(substitute), paths)
}

// Substitute is like Valid, but the server first fetches what it can from its binary caches.
func (r Request) Substitute(paths []Path) Request {
	const lock, substitute = 1, 1
	return appendList(r.number(commandValid).number(lock).number(substitute), paths)
}

// Infos asks about paths, leaving out those that are not in the store. See Replies.Infos.
func (r Request) Infos(paths []Path) Request { return appendList(r.number(commandInfos), paths) }

// Closure asks for valid paths and all that they refer to. See Replies.Paths.
func (r Request) Closure(paths []Path) Request {
	const includeOutputs = 0
	return appendList(r.number(commandClosure).number(includeOutputs), paths)
}

// Dump asks for the archive of a valid path. See Replies.Archive.
func (r Request) Dump(path Path) Request { return r.number(commandDump).text(string(path)) }

// Import adds a path whose references are valid. Its archive must follow on the stream. See Replies.Imported.
func (r Request) Import(info Info) Request {
	const registeredNow, builtElsewhere = 0, 0
	r = r.number(commandImport).text(string(info.Path)).text(string(info.Deriver)).text(info.NarHash)
	r = appendList(r, info.References).number(registeredNow).number(uint64(info.NarSize)).number(builtElsewhere)
	return appendList(r, info.Signatures).text(info.ContentAddress)
}

func (r Request) number(n uint64) Request { return binary.LittleEndian.AppendUint64(r, n) }

func (r Request) text(s string) Request {
	r = append(r.number(uint64(len(s))), s...)
	return append(r, make([]byte, padding(int64(len(s))))...)
}

func appendList[T ~string](r Request, items []T) Request {
	r = r.number(uint64(len(items)))
	for _, item := range items {
		r = r.text(string(item))
	}
	return r
}

// padding returns the zeros that fill a string up to a multiple of eight bytes.
func padding(length int64) int64 { return -length & 7 }

// Replies reads the answers to a Request. After an error, no further answer can be read.
type Replies struct{ decoder }

// NewReplies reads answers from the standard output of `nix-store --serve`.
func NewReplies(r io.Reader) *Replies {
	return &Replies{decoder{r: bufio.NewReaderSize(r, 64<<10)}}
}

// Hello reads the server's greeting and checks its version.
func (r *Replies) Hello() error {
	if magic := r.number(math.MaxUint32); magic != serverMagic {
		r.reject("it greets with %#x", magic)
	}
	version := r.number(math.MaxUint16)
	sameMajor := version>>8 == ourVersion>>8
	if !sameMajor || version < oldestVersion {
		r.fail(fmt.Errorf("nix-store speaks protocol %d.%d; use Nix 2.8 or a later 2.x", version>>8, version&0xff))
	}
	return r.err
}

// Paths reads a set of paths.
func (r *Replies) Paths() ([]Path, error) {
	paths := decodeList(&r.decoder, r.path)
	if r.err != nil {
		return nil, r.err
	}
	return paths, nil
}

// Infos reads what the store knows about some paths.
func (r *Replies) Infos() ([]Info, error) {
	var infos []Info
	for path := r.optionalPath(); path != ""; path = r.optionalPath() {
		info := Info{Path: path, Deriver: r.optionalPath(), References: decodeList(&r.decoder, r.path)}
		r.number(maxSize) // the download size, which repeats the next field
		info.NarSize = r.number(maxSize)
		info.NarHash = r.text()
		info.ContentAddress = r.text()
		info.Signatures = decodeList(&r.decoder, r.text)
		infos = append(infos, info)
		if len(infos) > maxItems {
			r.reject("more than %d paths", maxItems)
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	return infos, nil
}

// Imported waits until one imported path is valid.
func (r *Replies) Imported() error {
	if r.number(1) != 1 {
		r.reject("the import was not acknowledged")
	}
	return r.err
}

// Archive returns the next archive as a stream, to be read to its end before any other answer.
func (r *Replies) Archive() io.Reader { return &archiveReader{decoder: &r.decoder} }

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
