package nixstore

// Info is what a store knows about a valid path.
type Info struct {
	Path       Path
	Deriver    Path // empty when unknown
	References []Path
	// NarHash and NarSize describe the path's archive, the form in which it travels.
	NarHash        string
	NarSize        int64
	ContentAddress string
	Signatures     []string
}

// Paths returns the path of each info.
func Paths(infos []Info) []Path {
	paths := make([]Path, len(infos))
	for i, info := range infos {
		paths[i] = info.Path
	}
	return paths
}

// Size returns the size of all the archives together.
func Size(infos []Info) (size int64) {
	for _, info := range infos {
		size += info.NarSize
	}
	return size
}

// sortByReferences puts every path after those that it refers to, the order in which a store takes them.
func sortByReferences(infos []Info) []Info {
	unvisited := make(map[Path]Info, len(infos))
	for _, info := range infos {
		unvisited[info.Path] = info
	}
	sorted := make([]Info, 0, len(infos))
	var visit func(Path)
	visit = func(path Path) {
		info, ok := unvisited[path]
		if !ok {
			return
		}
		delete(unvisited, path)
		for _, reference := range info.References {
			visit(reference)
		}
		sorted = append(sorted, info)
	}
	for _, info := range infos {
		visit(info.Path)
	}
	return sorted
}
