package hostbuild

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// The kinds of message from scripts/follow.sh. Each is a line of its kind and its value.
const (
	// kindMachine has what `uname -m` prints.
	kindMachine = "machine"
	// kindAbsent is the last message of a host that lacks the output, and was given nothing to build it from.
	kindAbsent = "absent"
	// kindJob has the ID of a job that is building.
	kindJob = "job"
	// kindLog has an offset in the log and a count. That many bytes of the log follow the line.
	kindLog = "log"
	// kindTail is like kindLog, with the end of the log of a build that has failed.
	kindTail = "tail"
	// kindFailed is a last message, with Nix's exit status if there is one.
	kindFailed = "failed"
	// kindHas has the index of a file that was asked about, and that the output has.
	kindHas = "has"
	// kindPlatform has the first line of the output's file `system`.
	kindPlatform = "platform"
	// kindBuilt is the last message of a host that has the output.
	kindBuilt = "built"
)

// maxLogBytes is the most that follow.sh sends in one message.
const maxLogBytes = 256 << 10

var (
	errProtocol = errors.New("the host's answer about the build makes no sense")
	// A job's ID goes back to the host as part of a file name.
	jobID = regexp.MustCompile(`^[A-Z2-7]{1,64}$`)
)

type message struct {
	kind string
	// value is safe to print.
	value string
	// number is the offset of log, or the index of a kindHas.
	number int64
	log    []byte
}

func readMessage(input *bufio.Reader) (message, error) {
	line, err := input.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return message{}, fmt.Errorf("%w: %.80q", errProtocol, line)
	} else if err != nil {
		return message{}, err
	}
	kind, value, _ := strings.Cut(printable(string(line)), " ")
	m := message{kind: kind, value: value}
	valid := true
	switch kind {
	case kindMachine, kindAbsent, kindFailed, kindPlatform, kindBuilt:
	case kindJob:
		valid = jobID.MatchString(value)
	case kindHas:
		m.number, valid = parseNumber(value)
	case kindLog, kindTail:
		offsetText, countText, _ := strings.Cut(value, " ")
		offset, offsetValid := parseNumber(offsetText)
		count, countValid := parseNumber(countText)
		if valid = offsetValid && countValid && count <= maxLogBytes; valid {
			m.number = offset
			m.log = make([]byte, count)
			_, err = io.ReadFull(input, m.log)
		}
	default:
		valid = false
	}
	if !valid {
		return message{}, fmt.Errorf("%w: %.80q", errProtocol, line)
	}
	return m, err
}

// parseNumber takes 62 bits, which leaves room to add a count to an offset.
func parseNumber(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 62)
	return int64(n), err == nil
}
