package deploy

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// Bounds on what a host may send.
const (
	maxReportLine = 64 << 10
	maxReportSize = 32 << 20
)

// A report holds, by key, the lines that scripts/report.sh and the supervisor print.
type report map[string][]string

type reportReader struct{ lines *bufio.Scanner }

func newReportReader(r io.Reader) reportReader {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxReportLine)
	return reportReader{lines}
}

// next reads one report. It calls waiting, if set, for each sign of life that precedes it.
func (r reportReader) next(waiting func()) (report, error) {
	found, size := report{}, 0
	for r.lines.Scan() {
		key, value, _ := strings.Cut(r.lines.Text(), " ")
		switch size += len(r.lines.Bytes()) + 1; {
		case size > maxReportSize:
			return nil, errors.New("the host's report is too long")
		case key == "end":
			return found, nil
		case key != "waiting":
			found[key] = append(found[key], value)
		case waiting != nil:
			waiting()
		}
	}
	if err := r.lines.Err(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("the host's report broke off: %w", io.ErrUnexpectedEOF)
}

func (r report) has(key string) bool { return len(r[key]) > 0 }

// text returns the last value of a key.
func (r report) text(key string) string {
	if values := r[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (r report) number(key string) int {
	number, _ := strconv.Atoi(r.text(key))
	return number
}

func (r report) status() *Status {
	link := r.text("generation-link")
	link = strings.TrimSuffix(link, "-link")
	generation, _ := strconv.Atoi(link[strings.LastIndex(link, "-")+1:])
	return &Status{
		Running:            r.text("running"),
		Boot:               r.text("boot"),
		Generation:         generation,
		Generations:        len(strings.Fields(r.text("generations"))),
		Busy:               r.has("busy"),
		Interrupted:        r.has("interrupted"),
		Target:             r.text("target"),
		Files:              r.files(),
		Contents:           r.contents(),
		runningNeedsReboot: r.has("running-needs-reboot"),
		bootNeedsReboot:    r.has("boot-needs-reboot"),
		unproven:           r.text("unproven"),
		machine:            r.text("machine"),
		bootID:             r.text("boot-id"),
		lastJob:            r.text("last-job"),
	}
}

// files reads lines of "DIGEST MODE OWNERSHIP PATH". A file whose line is garbled counts as missing.
func (r report) files() map[string]HostFile {
	files := map[string]HostFile{}
	for _, line := range r["file"] {
		fields := strings.SplitN(line, " ", 4)
		if len(fields) < 4 {
			continue
		}
		digest, digestErr := hex.DecodeString(fields[0])
		mode, modeErr := strconv.ParseUint(fields[1], 8, 32)
		if digestErr == nil && modeErr == nil && len(digest) == len(Digest{}) {
			files[fields[3]] = HostFile{Digest: Digest(digest), Mode: uint32(mode), WrongOwner: fields[2] == "wrong", OwnerPending: fields[2] == "pending"}
		}
	}
	return files
}

func (r report) contents() *Contents {
	paths, sizes := r["closure-path"], r["closure-size"]
	if len(paths) == 0 || len(paths) != len(sizes) {
		return nil
	}
	contents := newContents()
	for i, text := range paths {
		path, pathErr := nixstore.ParsePath(text)
		size, sizeErr := strconv.ParseInt(sizes[i], 10, 64)
		if pathErr != nil || sizeErr != nil {
			return nil
		}
		contents.add(path, size)
	}
	return contents
}
