package nixstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A Tree reads many text files of a store, for one goroutine. Where the store's files are not under /nix/store, it
// reads the archive of each store path once, and keeps all but the binary files in it.
type Tree struct {
	store    Store
	archives map[Path]map[string]Node
}

// A Node is a file, a folder or a link.
type Node struct {
	// Path is its name without any link on the way. One outside the store has nothing else set.
	Path string
	// Target is set for a link.
	Target   string
	IsFolder bool

	onDisk   bool
	names    []string
	contents []byte
}

// Tree returns a reader of the store's files. Use it on a Shared store.
func (s Store) Tree() *Tree { return &Tree{store: s, archives: map[Path]map[string]Node{}} }

// Follow returns the node at which the links to a file end. It gives fs.ErrNotExist if they lead nowhere.
func (t *Tree) Follow(ctx context.Context, file string) (Node, error) {
	for range maxLinks {
		node, rest, err := t.walk(ctx, file)
		if err != nil || node.Target == "" {
			return node, err
		}
		file = relink(node.Path, node.Target, filepath.Join(node.Path, rest))
	}
	return Node{}, fs.ErrNotExist
}

// Child returns what a folder has under a name, which may be a link.
func (t *Tree) Child(ctx context.Context, folder Node, name string) (Node, error) {
	node, _, err := t.walk(ctx, filepath.Join(folder.Path, name))
	return node, err
}

// walk goes down to a file or to the first link on the way, and returns what is left of the name.
func (t *Tree) walk(ctx context.Context, file string) (node Node, rest string, err error) {
	path, rest, inStore := splitPath(file)
	if !inStore {
		return Node{Path: file}, "", nil
	}
	archive, err := t.archive(ctx, path)
	if err != nil {
		return Node{}, "", err
	}
	for here := string(path); ; {
		if node, err = lookUp(archive, here); err != nil || node.Target != "" || rest == "" {
			return node, rest, err
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		here = filepath.Join(here, name)
	}
}

// lookUp finds a file in an archive, or on the disk if there is none.
func lookUp(archive map[string]Node, file string) (Node, error) {
	if archive != nil {
		if node, exists := archive[file]; exists {
			return node, nil
		}
		return Node{}, fs.ErrNotExist
	}
	info, err := os.Lstat(file)
	if errors.Is(err, syscall.ENOTDIR) {
		return Node{}, fs.ErrNotExist
	} else if err != nil {
		return Node{}, err
	}
	node := Node{Path: file, IsFolder: info.IsDir(), onDisk: true}
	if info.Mode()&fs.ModeSymlink != 0 {
		node.Target, err = os.Readlink(file)
	}
	return node, err
}

// archive returns the nodes of a store path by their paths, or nil if they are on the disk.
func (t *Tree) archive(ctx context.Context, path Path) (map[string]Node, error) {
	if nodes, known := t.archives[path]; known {
		return nodes, nil
	}
	if _, err := os.Lstat(string(path)); err == nil {
		t.archives[path] = nil
		return nil, nil
	}
	nodes := map[string]Node{}
	visit := func(e entry) {
		node := Node{Path: filepath.Join(string(path), e.name), Target: e.target}
		node.IsFolder = e.target == "" && e.contents == nil
		if e.contents != nil {
			// A failure to read also ends the walk, which reports it.
			node.contents, _ = readText(e.contents)
		}
		nodes[node.Path] = node
		if parent, exists := nodes[filepath.Dir(node.Path)]; exists {
			parent.names = append(parent.names, filepath.Base(node.Path))
			nodes[parent.Path] = parent
		}
	}
	err := t.store.query(ctx, func(session *Session) error {
		if valid, err := session.Valid([]Path{path}); err != nil || len(valid) == 0 {
			return err
		}
		session.send(Request{}.Dump(path))
		return session.check(session.replies.walkArchive(visit))
	})
	if err != nil {
		return nil, err
	}
	t.archives[path] = nodes
	return nodes, nil
}

// Names lists a folder in sorted order. It is empty for any other node.
func (n Node) Names() ([]string, error) {
	if !n.onDisk || !n.IsFolder {
		return n.names, nil
	}
	entries, err := os.ReadDir(n.Path)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Text returns up to MaxFileSize bytes of a text file. It is empty for any other node.
func (n Node) Text() (string, error) {
	if !n.onDisk || n.IsFolder || n.Target != "" {
		return string(n.contents), nil
	}
	file, err := os.Open(n.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := readText(file)
	return string(text), err
}

// readText gives nothing for a binary file, which it knows by a zero byte near the start.
func readText(r io.Reader) ([]byte, error) {
	const probeBytes = 512
	start, err := io.ReadAll(io.LimitReader(r, probeBytes))
	if err != nil || bytes.IndexByte(start, 0) >= 0 {
		return nil, err
	}
	rest, err := io.ReadAll(io.LimitReader(r, MaxFileSize-probeBytes))
	return append(start, rest...), err
}
