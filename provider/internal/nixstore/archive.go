package nixstore

import (
	"encoding/binary"
	"io"
	"path"
)

const (
	archiveMagic   = "nix-archive-1"
	longestKeyword = int64(len(archiveMagic))
	maxDepth       = 1024
)

// An archiveReader passes one archive through unchanged. The server announces no
// length, and the recorded one is wrong for a damaged path, so the reader finds the
// end by counting the brackets that open and close each node.
type archiveReader struct {
	*decoder
	left   int64 // of the current string, with its length and padding
	depth  int
	isData bool // the next string is a name or contents, which may look like a bracket
	closed bool
}

func (a *archiveReader) Read(p []byte) (int, error) {
	if a.left == 0 {
		if a.closed {
			return 0, io.EOF
		}
		a.peekString()
	}
	if a.err != nil {
		return 0, a.err
	}
	n, err := a.r.Read(p[:min(int64(len(p)), a.left)])
	a.left -= int64(n)
	a.fail(err)
	return n, a.err
}

// peekString looks at the next string without consuming it, to learn its length and whether it ends the archive.
func (a *archiveReader) peekString() {
	head, err := a.r.Peek(8)
	if err != nil {
		a.fail(err)
		return
	}
	length := int64(binary.LittleEndian.Uint64(head))
	limit := longestKeyword
	if a.isData {
		limit = maxSize
	}
	if length < 0 || length > limit {
		a.reject("an archive holds a string of %d bytes", uint64(length))
		return
	}
	a.left = 8 + length + padding(length)
	if a.isData {
		a.isData = false
		return
	}
	if head, err = a.r.Peek(int(a.left)); err != nil {
		a.fail(err)
		return
	}
	switch string(head[8 : 8+length]) {
	case "(":
		a.depth++
	case ")":
		a.depth--
		a.closed = a.depth <= 0
	case "name", "target", "contents":
		a.isData = true
	}
}

// An entry is a file, folder or link in an archive.
type entry struct {
	name     string    // "." for the top
	target   string    // set for a link
	contents io.Reader // set for a file
}

// walkArchive visits the entries of the next archive, each folder before what it holds.
func (d *decoder) walkArchive(visit func(entry)) error {
	d.expect(archiveMagic)
	d.walkNode(".", 0, visit)
	return d.err
}

func (d *decoder) walkNode(name string, depth int, visit func(entry)) {
	if depth > maxDepth {
		d.reject("an archive is nested more than %d deep", maxDepth)
	}
	d.expect("(")
	d.expect("type")
	switch kind := d.text(); kind {
	case "regular":
		d.walkFile(name, visit)
		d.expect(")")
	case "symlink":
		d.expect("target")
		if target := d.text(); d.err == nil {
			visit(entry{name: name, target: target})
		}
		d.expect(")")
	case "directory":
		visit(entry{name: name})
		word := d.text()
		for ; word == "entry"; word = d.text() {
			d.expect("(")
			d.expect("name")
			child := path.Join(name, d.text())
			d.expect("node")
			d.walkNode(child, depth+1, visit)
			d.expect(")")
		}
		if word != ")" {
			d.reject("got %q in a folder of an archive", word)
		}
	default:
		d.reject("an archive holds a %q", kind)
	}
}

func (d *decoder) walkFile(name string, visit func(entry)) {
	word := d.text()
	if word == "executable" {
		d.expect("")
		word = d.text()
	}
	if word != "contents" {
		d.reject("got %q in a file of an archive", word)
	}
	size := d.number(maxSize)
	contents := &io.LimitedReader{R: d.r, N: size}
	if d.err == nil {
		visit(entry{name: name, contents: contents})
	}
	if d.err == nil {
		_, err := io.CopyN(io.Discard, d.r, contents.N+padding(size))
		d.fail(err)
	}
}
