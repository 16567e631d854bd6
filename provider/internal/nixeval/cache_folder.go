package nixeval

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The cache's bounds. A usual entry has about 300 bytes, and only warnings make it larger.
const (
	maxCacheEntries   = 1000
	maxCacheEntrySize = 64 << 10
)

// A cacheKey is the hash of all that a result depends on.
type cacheKey [sha256.Size]byte

// A cacheFolder holds one file an entry, and needs no lock: a file is renamed into place, and never changed.
//
// An entry is encrypted with its key, and named by the key's hash. So a warning that quotes Terraform's values
// is readable only to someone who has those values, and a damaged or misplaced file fails to decrypt.
type cacheFolder string

// openCacheFolder returns $XDG_CACHE_HOME/cloudless/evaluations-v1, which may not exist yet.
func openCacheFolder() (cacheFolder, error) {
	base := os.Getenv("XDG_CACHE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		base = filepath.Join(home, ".cache")
	}
	return cacheFolder(filepath.Join(base, "cloudless", "evaluations-v1")), nil
}

func (c cacheFolder) file(key cacheKey) string {
	name := sha256.Sum256(key[:])
	return filepath.Join(string(c), hex.EncodeToString(name[:]))
}

func (k cacheKey) cipher() (cipher.AEAD, error) {
	block, err := aes.NewCipher(k[:])
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// load reports whether there is a sound entry, and decodes it into result.
func (c cacheFolder) load(key cacheKey, result *description) bool {
	file := c.file(key)
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxCacheEntrySize {
		return false
	}
	encrypted, readErr := os.ReadFile(file)
	aead, keyErr := key.cipher()
	if readErr != nil || keyErr != nil {
		return false
	}
	text, err := aead.Open(nil, nil, encrypted, nil)
	if err != nil || json.Unmarshal(text, result) != nil {
		return false
	}
	// The time orders the entries for trim. A read-only cache still answers.
	_ = os.Chtimes(file, time.Time{}, time.Now())
	return true
}

// store adds or replaces an entry.
func (c cacheFolder) store(key cacheKey, result description) error {
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	aead, err := key.cipher()
	if err != nil {
		return err
	}
	encrypted := aead.Seal(nil, nil, text, nil)
	if len(encrypted) > maxCacheEntrySize {
		return fmt.Errorf("its warnings take more than %d KiB", maxCacheEntrySize>>10)
	}
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return err
	}
	partial, err := os.CreateTemp(string(c), "partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = partial.Write(encrypted)
	if err := errors.Join(err, partial.Close()); err != nil {
		return err
	}
	defer c.trim()
	return os.Rename(partial.Name(), c.file(key))
}

// trim removes the files that were used longest ago, among them any that a killed process left half written.
// Other processes may be trimming too, so it ignores what it cannot read or remove.
func (c cacheFolder) trim() {
	entries, _ := os.ReadDir(string(c))
	if len(entries) <= maxCacheEntries {
		return
	}
	var files []os.FileInfo
	for _, entry := range entries {
		if file, err := entry.Info(); err == nil {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files[min(len(files), maxCacheEntries):] {
		_ = os.Remove(filepath.Join(string(c), file.Name()))
	}
}
