package deploy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// DescribeLocal describes a system in the deployer's store. A host that runs the system gives the same description
// through Query.List.
func DescribeLocal(ctx context.Context, store nixstore.Store, system nixstore.Path) (*changes.System, error) {
	lister := lister{
		tree:    store.Tree(),
		listing: changes.Listing{Files: map[string]changes.File{}, Parts: changes.Parts{}},
	}
	if err := lister.list(ctx, system); err != nil {
		return nil, fmt.Errorf("reading the units of %s: %w", system, err)
	}
	return changes.Describe(lister.listing), nil
}

// A lister does on the deployer what hostjob/scripts/list_system.sh does on a host.
type lister struct {
	tree    *nixstore.Tree
	listing changes.Listing
}

func (l *lister) list(ctx context.Context, system nixstore.Path) error {
	root, err := l.tree.Follow(ctx, string(system))
	if err != nil {
		return err
	}
	for _, step := range []struct {
		patterns []string
		add      addFunc
	}{
		{changes.TextPatterns(), l.addFile},
		{changes.NamePatterns(), l.addName},
		{changes.AllParts(), l.addPart},
	} {
		for _, pattern := range step.patterns {
			if err := l.match(ctx, root, "", pattern, step.add); err != nil {
				return err
			}
		}
	}
	return nil
}

// An addFunc takes an entry of a folder, and its name relative to the system.
type addFunc func(ctx context.Context, folder nixstore.Node, name string) error

// match calls add for each name below a folder that fits the pattern. It skips links that lead nowhere.
func (l *lister) match(ctx context.Context, folder nixstore.Node, prefix, pattern string, add addFunc) error {
	first, rest, _ := strings.Cut(pattern, "/")
	names, err := folder.Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		// As in sh, a pattern does not match a hidden file.
		if fits, _ := path.Match(first, name); !fits || strings.HasPrefix(name, ".") {
			continue
		}
		var below nixstore.Node
		if rest == "" {
			err = add(ctx, folder, prefix+name)
		} else if below, err = l.tree.Follow(ctx, path.Join(folder.Path, name)); err == nil {
			err = l.match(ctx, below, prefix+name+"/", rest, add)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (l *lister) addFile(ctx context.Context, folder nixstore.Node, name string) error {
	node, err := l.tree.Follow(ctx, path.Join(folder.Path, path.Base(name)))
	if err != nil || node.IsFolder {
		return err
	}
	text, err := node.Text()
	l.listing.Files[name] = changes.File{Path: node.Path, Text: text}
	return err
}

func (l *lister) addName(_ context.Context, _ nixstore.Node, name string) error {
	l.listing.Names = append(l.listing.Names, name)
	return nil
}

func (l *lister) addPart(ctx context.Context, folder nixstore.Node, name string) error {
	node, err := l.tree.Child(ctx, folder, name)
	if err != nil || node.IsFolder {
		return err
	}
	if node.Target != "" {
		l.listing.Parts[name] = node.Target
		return nil
	}
	text, err := node.Text()
	l.listing.Parts[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	return err
}
