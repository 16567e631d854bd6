package remote

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
)

//go:embed launch.sh
var launchScript string

const (
	// maxCommandLine stays under Linux's 128 KiB for one argument, which is how sshd hands the line to the shell.
	maxCommandLine = 120 << 10
	// maxWord stays under what BSD csh takes for one word.
	maxWord = 900
)

// A Command is a script for the host's /bin/sh. It runs the same under any
// login shell, with the usual places of Nix on PATH, and whatever start-up files
// print is dropped. Script and Args show in the host's process list and may take
// about 100 KiB together: secrets and bulk go on standard input.
type Command struct {
	Script string
	// Args become $1, $2 and so on, byte for byte.
	Args []string
	// Root runs the script through sudo, unless the account is root already.
	Root bool
	// Stderr, if set, gets standard error as it comes. Its end is kept for an ExitError either way.
	Stderr io.Writer
}

// commandLine returns what the login shell is to run.
func (c Command) commandLine(mark, user string) (string, error) {
	as := "self"
	if c.Root && user != "root" {
		as = "root"
	}
	program := "set --"
	for _, word := range append([]string{launchScript, mark, as, "", c.Script}, c.Args...) {
		if strings.Contains(word, "\x00") {
			return "", errors.New("a remote command cannot hold a NUL byte")
		}
		program += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		if len(program) > maxCommandLine {
			break
		}
	}
	line := `exec /bin/sh -c 'eval "$(printf %b "$@")"' cloudless ` + portableWords(program+`; eval "$1"`)
	if len(line) > maxCommandLine {
		return "", fmt.Errorf("a remote command may take at most %d KiB", maxCommandLine>>10)
	}
	return line, nil
}

// portableWords spells text as quoted words for printf %b. sh, fish and csh
// agree on single quotes around printable ASCII, but for ', ! and \\.
func portableWords(text string) string {
	var words strings.Builder
	words.WriteByte('\'')
	start := 0
	for _, b := range []byte(text) {
		if words.Len()-start > maxWord {
			words.WriteString("' '")
			start = words.Len()
		}
		switch {
		case b == '\n':
			words.WriteString(`\n`)
		case b == '\t':
			words.WriteString(`\t`)
		case b < ' ' || b > '~' || b == '\'' || b == '!' || b == '\\':
			fmt.Fprintf(&words, `\0%03o`, b)
		default:
			words.WriteByte(b)
		}
	}
	return words.String() + "'"
}
