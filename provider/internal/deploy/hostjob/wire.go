package hostjob

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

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
	link := strings.TrimSuffix(r.text("generation-link"), "-link")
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
		Closure:            r.closure(),
		RunningNeedsReboot: r.has("running-needs-reboot"),
		BootNeedsReboot:    r.has("boot-needs-reboot"),
		Unconfirmed:        r.text("unproven"),
		Machine:            r.text("machine"),
		BootID:             r.text("boot-id"),
		LastJob:            ID(r.text("last-job")),
	}
}

func (r report) report() *Report {
	found := &Report{
		Host:             r.status(),
		Phase:            PhaseTrial,
		Result:           Result(r.text("result")),
		Cause:            Cause(r.text("cause")),
		Previous:         r.text("previous"),
		Restarting:       r.has("restarting"),
		ExitCode:         r.number("exit-code"),
		FailedUnits:      r["failed-unit"],
		StillFailedUnits: r["still-failed"],
		Platform:         r.text("platform"),
		Disks:            disks(r["disk"]),
		Notes:            r["note"],
		Output:           wholeLines(r["output"]),
		RollbackOutput:   wholeLines(r["rollback-output"]),
	}
	if r.has("stuck") {
		found.Phase = PhaseStuck
	}
	if found.Result == "" && !found.Host.Busy {
		found.Result, found.Cause = Died, CauseDied
	}
	found.TimeLeft = time.Duration(max(0, r.number("confirm-by")-r.number("now"))) * time.Second
	found.Restored = found.Result == RolledBack && !r.has("files-uncertain") && !r.has("boot-entry-uncertain") &&
		slices.Contains([]int{0, 4}, r.number("rollback-exit-code")) &&
		slices.Contains([]string{found.Previous, ""}, found.Host.Running)
	if found.Cause == CauseActivation && inhibited(found.ExitCode, r["output"]) {
		found.Cause = CauseInhibited
	}
	return found
}

func wholeLines(lines []string) []string {
	if len(lines) > 1 && len(strings.Join(lines, "\n")) >= 16384-1 {
		return lines[1:]
	}
	return lines
}

// files reads lines of "DIGEST MODE OWNERSHIP PATH". A file whose line is garbled counts as missing.
func (r report) files() map[string]FileStatus {
	files := map[string]FileStatus{}
	for _, line := range r["file"] {
		fields := strings.SplitN(line, " ", 4)
		if len(fields) < 4 {
			continue
		}
		digest, digestErr := hex.DecodeString(fields[0])
		mode, modeErr := strconv.ParseUint(fields[1], 8, 32)
		if digestErr == nil && modeErr == nil && len(digest) == len(Digest{}) {
			files[fields[3]] = FileStatus{Digest: Digest(digest), Mode: uint32(mode), WrongOwner: fields[2] == "wrong", OwnerPending: fields[2] == "pending"}
		}
	}
	return files
}

func (r report) closure() []StorePath {
	paths, sizes := r["closure-path"], r["closure-size"]
	if len(paths) != len(sizes) {
		return nil
	}
	var closure []StorePath
	for i, text := range paths {
		path, pathErr := nixstore.ParsePath(text)
		size, sizeErr := strconv.ParseInt(sizes[i], 10, 64)
		if pathErr != nil || sizeErr != nil {
			return nil
		}
		closure = append(closure, StorePath{path, size})
	}
	return closure
}

// inhibited recognises a system that only a reboot can bring up. NixOS also names the check when it passes.
func inhibited(exitCode int, output []string) bool {
	return exitCode == 100 || exitCode == 1 && slices.ContainsFunc(output, func(line string) bool {
		line = strings.ToLower(line)
		return strings.Contains(line, "changes to critical components") ||
			strings.Contains(line, "switch") && strings.Contains(line, "inhibit") && !strings.HasSuffix(line, "done")
	})
}

// disks reads lines of "KIBIBYTES MOUNT".
func disks(lines []string) []Disk {
	var found []Disk
	for _, line := range lines {
		free, mount, _ := strings.Cut(line, " ")
		kibibytes, err := strconv.ParseInt(free, 10, 64)
		if err == nil && !slices.ContainsFunc(found, func(disk Disk) bool { return disk.Mount == mount }) {
			found = append(found, Disk{Mount: mount, Free: kibibytes << 10})
		}
	}
	return found
}
