package nixstore

import (
	"bufio"
	"fmt"
	"io"
	"math"
)

// Replies reads the answers to a Request. After an error the conversation is over.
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
	if version := r.number(math.MaxUint16); version>>8 != ourVersion>>8 || version < oldestVersion {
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
		if infos = append(infos, info); len(infos) > maxItems {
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
