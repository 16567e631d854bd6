package remote

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// UserFile resolves a path as the user typed it or ssh printed it. OpenSSH takes
// ~ from passwd while people mean $HOME, and in containers the two differ: $HOME
// wins unless only the other has the file.
func UserFile(path string) string {
	path = strings.TrimSpace(path)
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return absolute(otherUsersFile(path))
	}
	own := filepath.Join(home(), rest)
	if other := filepath.Join(passwdHome(), rest); !exists(own) && exists(other) {
		return other
	}
	return own
}

// expandedFile is UserFile for the options in which ssh -G has already expanded ~.
func expandedFile(path string) string {
	if rest, ok := strings.CutPrefix(path, passwdHome()+"/"); ok {
		if own := filepath.Join(home(), rest); exists(own) {
			return own
		}
	}
	return UserFile(path)
}

func otherUsersFile(path string) string {
	if named, ok := strings.CutPrefix(path, "~"); ok {
		name, rest, _ := strings.Cut(named, "/")
		if account, err := user.Lookup(name); err == nil {
			return filepath.Join(account.HomeDir, rest)
		}
	}
	return path
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func home() string { return cmp.Or(os.Getenv("HOME"), passwdHome()) }

func passwdHome() string {
	if account, err := user.Current(); err == nil {
		return account.HomeDir
	}
	return os.Getenv("HOME")
}

func localUser() string {
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return cmp.Or(os.Getenv("USER"), "root")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Limits on the files that we read whole.
const (
	maxKeySize        = 1 << 20
	maxKnownHostsSize = 64 << 20
)

var plainSpace = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "", "\u200b", "")

// PlainText undoes what editors, PowerShell and web pages do to a key: byte
// order marks, UTF-16, other line ends and unbreakable spaces.
func PlainText(data []byte) string {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	return plainSpace.Replace(string(data))
}

func readFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
	}
	return data, err
}
