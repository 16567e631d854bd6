// Package changes foretells what going from one NixOS system to another does to a host: which units start, stop,
// restart or reload, why a reboot is due, and what inhibits the switch. It reads no file and asks no host.
//
// Describe turns a Listing of a system's files into a System, which is small enough to be kept in state. Predict
// applies the rules of NixOS's switch-to-configuration to two of those, and then systemd's rules for dependencies.
package changes

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"path"
	"strings"
)

// Version rises whenever Describe gives another System for the same files. Only those of one version compare.
const Version = 1

// UnitFolder is where a system has its units.
const UnitFolder = "etc/systemd/system"

const (
	fstabFile         = "etc/fstab"
	managerFile       = "etc/systemd/system.conf"
	inhibitorsFile    = "switch-inhibitors"
	initInterfaceFile = "init-interface-version"
	systemdPart       = "systemd"
)

// TextPatterns match the files whose text Describe needs. They mean the same to sh and to path.Match.
func TextPatterns() []string {
	return []string{
		UnitFolder + "/*", UnitFolder + "/*.d/*.conf", fstabFile, managerFile, inhibitorsFile, initInterfaceFile,
	}
}

// NamePatterns match the links of which Describe needs only the names.
func NamePatterns() []string {
	return []string{UnitFolder + "/*.wants/*", UnitFolder + "/*.requires/*", UnitFolder + "/*.upholds/*"}
}

// BootParts names the parts of a system that only a reboot brings into use.
func BootParts() []string { return []string{"kernel", "initrd", "kernel-modules", "kernel-params"} }

// AllParts names the parts that Describe needs.
func AllParts() []string { return append(BootParts(), systemdPart) }

// Parts tells the parts of systems apart, by name. The value is a link's target, or a file's SHA-256 in hex.
type Parts map[string]string

// A Listing is what was read of one system. Its names are relative to the system.
type Listing struct {
	// Files has those that match TextPatterns, without folders and links that lead nowhere.
	Files map[string]File
	// Names has those that match NamePatterns.
	Names []string
	Parts Parts
}

// A File is a regular file, or a link to /dev/null.
type File struct {
	// Path is where the links to it end.
	Path string
	Text string
}

func (f File) masked() bool { return f.Path == "/dev/null" }

// A System is all that matters of a NixOS system for a switch from it or to it.
type System struct {
	Units map[string]Unit `json:"units,omitempty"`
	// Needs has, by unit, those that it cannot run without, and Wants the others that start with it. PartOf has
	// those that it stops and restarts with, but does not start. Neither side need have a unit file.
	Needs  map[string][]string `json:"needs,omitempty"`
	Wants  map[string][]string `json:"wants,omitempty"`
	PartOf map[string][]string `json:"part_of,omitempty"`
	// Mounts has the lines of fstab, by the name of the unit that systemd makes of each.
	Mounts map[string]Mount `json:"mounts,omitempty"`

	Parts Parts `json:"parts,omitempty"`
	// Manager is the digest of systemd's own settings.
	Manager       string            `json:"manager,omitempty"`
	Inhibitors    map[string]string `json:"inhibitors,omitempty"`
	InitInterface string            `json:"init_interface,omitempty"`
}

// Describe sums a system up. It takes any listing: what cannot be parsed is compared as text, or left out.
func Describe(listing Listing) *System {
	system := &System{
		Mounts:        parseFstab(listing.Files[fstabFile].Text),
		Parts:         listing.Parts,
		Manager:       digest(listing.Files[managerFile].Text),
		InitInterface: strings.ToValidUTF8(listing.Files[initInterfaceFile].Text, "?"),
	}
	if json.Unmarshal([]byte(listing.Files[inhibitorsFile].Text), &system.Inhibitors) != nil {
		system.Inhibitors = nil
	}
	newUnitFolder(listing).describe(system)
	return system
}

// unit returns the definition of a unit, which for an instance may be its template's.
func (s *System) unit(name string) (found Unit, defined bool) {
	found, defined = s.Units[name]
	if !defined {
		found, defined = s.Units[templateOf(name)]
	}
	return found, defined && !found.Masked
}

// templateOf gives getty@.service for getty@tty1.service, and "" for a unit that is no instance.
func templateOf(name string) string {
	prefix, rest, found := strings.Cut(name, "@")
	if !found || rest == path.Ext(name) {
		return ""
	}
	return prefix + "@" + path.Ext(name)
}

// digest is short, since state holds several for each unit. It is empty for no text at all.
func digest(texts ...string) string {
	joined := strings.Join(texts, "\x00")
	if joined == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(joined))
	return base64.RawStdEncoding.EncodeToString(sum[:9])
}
