package deploy

import (
	"bytes"
	"crypto/sha256"
	"io"
	"strings"
)

const (
	// excerptLines is how much of a host's output an error carries.
	excerptLines = 40

	// Any fragmentSize bytes in a row that a text shares with a secret are blanked. Shorter pieces occur by chance,
	// so they count only as a whole line or value of the secret, and only from minValueSize on.
	fragmentSize = 12
	minValueSize = 4

	// A value starts after one of valueOpeners and ends before one of valueClosers. That covers environment files,
	// JSON, YAML, TOML, INI, XML, .pgpass and URLs without parsing any of them.
	valueOpeners = "=:>"
	valueClosers = " \t\r\"',;:&@<]}"
	valuePadding = " \t\r\"'"

	blanked  = "(secret)"
	withheld = "(withheld: the source of a secret has changed, so the secret could not be blanked here)"
)

// excerpt returns the end of a host's output, without secrets.
func excerpt(lines []string, files []File) string {
	text := strings.TrimSpace(strings.Join(lines[max(0, len(lines)-excerptLines):], "\n"))
	return strings.ToValidUTF8(Redact(text, files), "?")
}

// Redact blanks what a text quotes of the secrets among files. It cannot recognise a secret that was encoded.
//
// The text is short and secrets may be long, so it is the text that is indexed. Each secret is read once.
func Redact(text string, files []File) string {
	if text == "" {
		return ""
	}
	quoted := newSubstrings(text)
	var buffer bytes.Buffer
	for _, file := range files {
		if !file.Secret {
			continue
		}
		buffer.Reset()
		if !file.Content.readInto(&buffer) {
			return withheld
		}
		quoted.markSecret(buffer.Bytes())
	}

	hidden := make([]bool, len(text))
	for start := range len(text) {
		for end := start + minValueSize; end <= min(start+fragmentSize, len(text)); end++ {
			if quoted[text[start:end]] {
				for i := start; i < end; i++ {
					hidden[i] = true
				}
			}
		}
	}
	var result strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			result.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			result.WriteString(blanked)
		}
	}
	return result.String()
}

// readInto reports whether it could still read the content as it was.
func (c Content) readInto(buffer *bytes.Buffer) bool {
	source, err := c.open()
	if err != nil {
		return false
	}
	defer source.Close()
	buffer.Grow(int(c.size) + bytes.MinRead)
	_, err = buffer.ReadFrom(io.LimitReader(source, c.size))
	return err == nil && sha256.Sum256(buffer.Bytes()) == c.digest
}

// substrings has each piece of a text from minValueSize to fragmentSize bytes, and says whether a secret has it.
type substrings map[string]bool

func newSubstrings(text string) substrings {
	pieces := substrings{}
	for start := range len(text) {
		for end := start + minValueSize; end <= min(start+fragmentSize, len(text)); end++ {
			// Indentation is no secret.
			if piece := text[start:end]; len(strings.TrimSpace(piece)) >= minValueSize {
				pieces[piece] = false
			}
		}
	}
	return pieces
}

func (s substrings) mark(piece []byte) {
	if marked, present := s[string(piece)]; present && !marked {
		s[string(piece)] = true
	}
}

func (s substrings) markSecret(secret []byte) {
	secret = bytes.TrimPrefix(secret, []byte("\ufeff"))
	for start := 0; start+fragmentSize <= len(secret); start++ {
		s.mark(secret[start : start+fragmentSize])
	}
	for line := range bytes.Lines(secret) {
		line = bytes.TrimSpace(line)
		s.mark(line)
		// In .netrc and many configuration files, white space alone leads the value.
		s.markValue(line[bytes.LastIndexAny(line, " \t")+1:], true)
		for {
			opener := bytes.IndexAny(line, valueOpeners)
			if opener < 0 {
				break
			}
			line = line[opener+1:]
			s.markValue(line, false)
		}
	}
}

// markValue marks the value that rest starts with. A value may itself hold a closer, so unless it is known to be
// all of rest, each possible end counts.
func (s substrings) markValue(rest []byte, whole bool) {
	rest = bytes.TrimLeft(rest, valuePadding)
	s.mark(bytes.TrimRight(rest, valuePadding+",;"))
	for end := minValueSize; !whole && end < min(fragmentSize, len(rest)); end++ {
		if strings.IndexByte(valueClosers, rest[end]) >= 0 {
			s.mark(rest[:end])
		}
	}
}
