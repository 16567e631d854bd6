package remote

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"strings"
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
	if tail, ok := strings.CutPrefix(path, "~"); ok {
		name, rest, _ := strings.Cut(tail, "/")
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
