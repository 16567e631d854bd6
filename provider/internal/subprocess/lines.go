package subprocess

import (
	"regexp"
	"strings"
)

const (
	keptLines   = 120
	longestLine = 4096
)

var colour = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// lines splits a program's output into lines and keeps the last ones, in bounded memory.
type lines struct {
	each    func(string)
	partial []byte
	kept    []string
}

func (l *lines) Write(p []byte) (int, error) {
	for _, b := range p {
		if b == '\n' {
			l.endLine()
		} else if len(l.partial) < longestLine {
			l.partial = append(l.partial, b)
		}
	}
	return len(p), nil
}

func (l *lines) endLine() {
	line := strings.TrimRight(colour.ReplaceAllString(strings.ToValidUTF8(string(l.partial), "?"), ""), " \r")
	l.partial = l.partial[:0]
	if l.each != nil && line != "" {
		l.each(line)
	}
	l.kept = append(l.kept, line)
	l.kept = l.kept[max(0, len(l.kept)-keptLines):]
}

// finish returns the kept lines, with a last one that had no line break.
func (l *lines) finish() string {
	l.endLine()
	return strings.Trim(strings.Join(l.kept, "\n"), "\n")
}
