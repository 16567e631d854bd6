package hostjob

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// listingBytes bounds the texts of a listing, packed or not, so that they fit into a message. Those of a usual
// system are a fiftieth of it.
const listingBytes = 12 << 20

// listing returns what scripts/list_system.sh printed, or nil unless all of that can be read.
func (m message) listing() *changes.Listing {
	names, paths, sizes := m[keyListedFile], m[keyListedPath], m[keyListedSize]
	texts, err := m.listedTexts()
	// A deployment may have switched the host between two lines of the report.
	ofRunningSystem := m.has(keyListed) && m.text(keyListed) == m.text(keyRunning)
	if !ofRunningSystem || err != nil || len(paths) != len(names) || len(sizes) != len(names) {
		return nil
	}
	listing := &changes.Listing{
		Files: map[string]changes.File{},
		Names: m[keyListedName],
		Parts: m.parts(keyListedPart),
	}
	for i, name := range names {
		size, err := strconv.Atoi(sizes[i])
		if err != nil || size < 0 || size > len(texts) {
			return nil
		}
		file := changes.File{Path: paths[i]}
		// The deployer cannot see a file outside the store, and the two sides must describe a system alike.
		if strings.HasPrefix(file.Path, nixstore.Dir+"/") {
			file.Text = string(texts[:size])
		}
		listing.Files[name] = file
		texts = texts[size:]
	}
	if len(texts) > 0 {
		return nil
	}
	return listing
}

// listedTexts returns the files' texts one after another. A host without gzip sends them as they are.
func (m message) listedTexts() ([]byte, error) {
	packed, err := base64.StdEncoding.DecodeString(strings.Join(m[keyListedText], ""))
	const gzipMagic = "\x1f\x8b"
	if err != nil || !bytes.HasPrefix(packed, []byte(gzipMagic)) {
		return packed, err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unpacked, listingBytes))
}

func (m message) parts(name key) changes.Parts {
	parts := changes.Parts{}
	for _, line := range m[name] {
		part, value, _ := strings.Cut(line, " ")
		parts[part] = value
	}
	return parts
}
