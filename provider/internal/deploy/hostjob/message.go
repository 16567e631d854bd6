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
	maxLineBytes    = 64 << 10
	maxMessageBytes = 32 << 20
)

// A message holds, by key, the values of the lines that a script printed up to keyEnd.
type message map[key][]string

type messageReader struct{ lines *bufio.Scanner }

func newMessageReader(r io.Reader) messageReader {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	return messageReader{lines}
}

// next reads one message. It calls heard, if set, before it takes each line into the message.
func (r messageReader) next(heard func(name key, soFar message)) (message, error) {
	found, size := message{}, 0
	for r.lines.Scan() {
		first, value, _ := strings.Cut(r.lines.Text(), " ")
		name := key(first)
		if heard != nil {
			heard(name, found)
		}
		switch size += len(r.lines.Bytes()) + 1; {
		case size > maxMessageBytes:
			return nil, errors.New("the host's report is too long")
		case name == keyEnd:
			return found, nil
		case name != keyWaiting:
			found[name] = append(found[name], value)
		}
	}
	if err := r.lines.Err(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("the host's report broke off: %w", io.ErrUnexpectedEOF)
}

func (m message) has(name key) bool { return len(m[name]) > 0 }

// text returns the last value of a key.
func (m message) text(name key) string {
	if values := m[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// number returns zero for a value that is missing or garbled.
func (m message) number(name key) int {
	number, _ := strconv.Atoi(m.text(name))
	return number
}

func (m message) status() *Status {
	link := strings.TrimSuffix(m.text(keyGenerationLink), "-link")
	generation, _ := strconv.Atoi(link[strings.LastIndex(link, "-")+1:])
	return &Status{
		Running:            m.text(keyRunning),
		Boot:               m.text(keyBoot),
		RunningNeedsReboot: m.has(keyRunningNeedsReboot),
		BootNeedsReboot:    m.has(keyBootNeedsReboot),
		Generation:         generation,
		Generations:        len(strings.Fields(m.text(keyGenerations))),
		Machine:            m.text(keyMachine),
		BootID:             m.text(keyBootID),
		Busy:               m.has(keyBusy),
		Interrupted:        m.has(keyInterrupted),
		LastJob:            ID(m.text(keyLastJob)),
		Unconfirmed:        m.text(keyUnconfirmed),
		Drained:            m.has(keyDrained),
		Held:               m.text(keyHeld),
		FailedUnits:        slices.Sorted(slices.Values(m[keyFailedNow])),
		ActiveUnits:        slices.Sorted(slices.Values(m[keyActive])),
		BootedParts:        m.parts(keyBootedPart),
		Target:             m.text(keyTarget),
		TargetNeedsReboot:  m.has(keyTargetNeedsReboot),
		Fallback:           m.text(keyFallback),
		Obstacle:           Obstacle(m.text(keyObstacle)),
		TrialBoot:          ID(m.text(keyTrialBoot)),
		Files:              m.files(),
		Closure:            m.closure(),
		Listing:            m.listing(),
	}
}

// files counts a file whose line is garbled as missing.
func (m message) files() map[string]FileStatus {
	files := map[string]FileStatus{}
	for _, line := range m[keyFile] {
		fields := strings.SplitN(line, " ", 4)
		if len(fields) < 4 {
			continue
		}
		digest, digestErr := hex.DecodeString(fields[0])
		mode, modeErr := strconv.ParseUint(fields[1], 8, 32)
		if digestErr != nil || modeErr != nil || len(digest) != len(Digest{}) {
			continue
		}
		files[fields[3]] = FileStatus{
			Digest:       Digest(digest),
			Mode:         uint32(mode),
			WrongOwner:   ownership(fields[2]) == ownershipWrong,
			OwnerPending: ownership(fields[2]) == ownershipPending,
		}
	}
	return files
}

// closure returns nothing unless all of it can be read.
func (m message) closure() []StorePath {
	paths, sizes := m[keyClosurePath], m[keyClosureSize]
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
		closure = append(closure, StorePath{Path: path, Size: size})
	}
	return closure
}

func (m message) report() Report {
	report := Report{
		Phase:            Phase(m.text(keyPhase)),
		Result:           Result(m.text(keyResult)),
		Cause:            Cause(m.text(keyCause)),
		Previous:         m.text(keyPrevious),
		Restored:         m.has(keyRestored),
		Restarting:       m.has(keyRestarting),
		ExitCode:         m.number(keyExitCode),
		FailedUnits:      m.units(keyFailedUnit),
		Journals:         m.journals(),
		StillFailedUnits: m.units(keyStillFailed),
		PendingUnits:     m.units(keyPendingUnit),
		Platform:         m.text(keyPlatform),
		OldLoader:        m.text(keyOldLoader),
		NewLoader:        m.text(keyNewLoader),
		Disks:            m.disks(),
		Notes:            m[keyNote],
		Output:           m[keyOutput],
		RollbackOutput:   m[keyRollbackOutput],
	}
	switch {
	case report.Result != "":
	case !m.has(keyAlive):
		report.Result = Died
		report.Cause = CauseDied
	case m.has(keyNow):
		report.TimeLeft = time.Duration(max(0, m.number(keyConfirmBy)-m.number(keyNow))) * time.Second
	}
	return report
}

func (m message) units(name key) []string {
	var units []string
	for _, unit := range m[name] {
		units = append(units, unitName(unit))
	}
	return units
}

// unitName words a UNIT or a USER/UNIT.
func unitName(unit string) string {
	if user, own, ok := strings.Cut(unit, "/"); ok {
		return fmt.Sprintf("%s (user %s)", own, user)
	}
	return unit
}

func (m message) journals() map[string][]string {
	journals := map[string][]string{}
	for _, value := range m[keyUnitJournal] {
		unit, line, _ := strings.Cut(value, " ")
		unit = unitName(unit)
		journals[unit] = append(journals[unit], line)
	}
	return journals
}

// disks keeps the first line about each file system, which the host wrote closest to the failure.
func (m message) disks() []Disk {
	var disks []Disk
	for _, line := range m[keyDisk] {
		fields := strings.SplitN(line, " ", 3)
		if len(fields) < 3 {
			continue
		}
		kibibytes, err := strconv.ParseInt(fields[0], 10, 64)
		known := slices.ContainsFunc(disks, func(disk Disk) bool { return disk.Mount == fields[2] })
		if err == nil && !known {
			disks = append(disks, Disk{Mount: fields[2], Free: kibibytes << 10, NoInodes: fields[1] == noInodes})
		}
	}
	return disks
}

func (m message) record() Record {
	record := Record{
		ID:      ID(m.text(keyID)),
		Started: time.Unix(int64(m.number(keyStarted)), 0),
		System:  nixstore.Path(m.text(keySystem)),
		Report:  m.report(),
	}
	for _, line := range m[keyManaged] {
		_, path, _ := strings.Cut(line, " ")
		record.Files = append(record.Files, path)
	}
	return record
}
