package changes

import (
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

var unitName = regexp.MustCompile(
	`^[A-Za-z0-9_:.@\\-]{1,245}\.(service|socket|target|timer|path|mount|automount|swap|slice|scope|device)$`)

// IsUnitName reports whether systemd would take the text as the full name of a unit.
func IsUnitName(text string) bool { return unitName.MatchString(text) }

// A Unit is a unit file together with its drop-ins.
type Unit struct {
	// Settings is the digest of all that takes a restart to change. Triggers is that of X-Reload-Triggers, and
	// Reloadable that of a service's ExecReload or a mount's Options.
	Settings   string `json:"settings,omitempty"`
	Triggers   string `json:"triggers,omitempty"`
	Reloadable string `json:"reloadable,omitempty"`

	Masked bool `json:"masked,omitempty"`
	// DropInsOnly marks an instance that has drop-ins of its own, and its template's file.
	DropInsOnly bool `json:"drop_ins_only,omitempty"`
	// Conditional says that systemd skips the unit's start unless some condition holds.
	Conditional bool `json:"conditional,omitempty"`

	OnChange Policy `json:"on_change,omitempty"`
	// Sockets are those that start the service. They stop and start with it.
	Sockets []string `json:"sockets,omitempty"`
	// NotSocketActivated says that the switch starts the service itself, in spite of Sockets.
	NotSocketActivated bool `json:"not_socket_activated,omitempty"`
	OutlivesRemoval    bool `json:"outlives_removal,omitempty"`
	// A switch starts each active target again, unless it is Manual. It first stops one that is Cycled.
	Manual bool `json:"manual,omitempty"`
	Cycled bool `json:"cycled,omitempty"`
}

// A Policy is what a unit asks for when its settings change.
type Policy string

// The policies, with the NixOS options that choose them.
const (
	stopAndStart   Policy = ""
	restartInPlace Policy = "restart" // stopIfChanged = false
	reloadInPlace  Policy = "reload"  // reloadIfChanged = true
	keepRunning    Policy = "keep"    // restartIfChanged = false
)

// settings has a unit's values by "Section.Key". A key that was reset has none, which differs from being absent.
type settings map[string][]string

// inertSettings are those that systemd takes up without touching the unit.
var inertSettings = []string{
	"Unit.AllowIsolate", "Unit.CollectMode", "Unit.Description", "Unit.Documentation", "Unit.IgnoreOnIsolate",
	"Unit.OnFailure", "Unit.OnFailureJobMode", "Unit.OnSuccess", "Unit.RefuseManualStart", "Unit.RefuseManualStop",
	"Unit.SourcePath", "Unit.StopWhenUnneeded",
}

const (
	reloadTriggers = "Unit.X-Reload-Triggers"
	reloadCommand  = "Service.ExecReload"
	mountOptions   = "Mount.Options"
)

// parseSettings reads a unit file and then its drop-ins.
func parseSettings(files []File) settings {
	found := settings{}
	for _, file := range files {
		options, err := unit.DeserializeOptions(shortReader{strings.NewReader(file.Text)})
		if err != nil {
			// The rest of the file is unread, so any change to the text must count.
			found["unparsed"] = append(found["unparsed"], file.Text)
		}
		for _, option := range options {
			switch key := option.Section + "." + option.Name; {
			case option.Section == "Install":
			case option.Value == "":
				found[key] = nil
			default:
				found[key] = append(found[key], option.Value)
			}
		}
	}
	return found
}

// A shortReader lets go-systemd read long lines, such as a service's PATH. That library refuses a line once it has
// buffered 2,048 bytes of it, a limit which systemd itself has dropped.
type shortReader struct{ io.Reader }

func (r shortReader) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), unit.SYSTEMD_LINE_MAX/2)])
}

func (s settings) flag(key string, unset bool) bool {
	values := s[key]
	if len(values) == 0 {
		return unset
	}
	return slices.Contains([]string{"1", "yes", "true", "on"}, values[len(values)-1])
}

// names returns the words of settings that list units.
func (s settings) names(keys ...string) []string {
	var names []string
	for _, key := range keys {
		for _, value := range s[key] {
			names = append(names, strings.Fields(value)...)
		}
	}
	return names
}

func (s settings) unit() Unit {
	described := Unit{
		Triggers:           digest(s[reloadTriggers]...),
		Reloadable:         digest(slices.Concat(s[reloadCommand], s[mountOptions])...),
		OnChange:           s.policy(),
		NotSocketActivated: s.flag("Service.X-NotSocketActivated", false),
		OutlivesRemoval:    !s.flag("Unit.X-StopOnRemoval", true),
		Manual:             s.flag("Unit.RefuseManualStart", false) || s.flag("Unit.X-OnlyManualStart", false),
		Cycled:             s.flag("Unit.X-StopOnReconfiguration", false),
	}
	var significant []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		switch {
		case key == reloadTriggers || key == reloadCommand || slices.Contains(inertSettings, key):
		case key == mountOptions:
			// Other options take a reload, but the first ones and the loss of the last take a restart.
			significant = append(significant, key)
		default:
			significant = append(significant, key+"="+digest(s[key]...))
		}
		if strings.HasPrefix(key, "Unit.Condition") && len(s[key]) > 0 {
			described.Conditional = true
		}
	}
	described.Settings = digest(significant...)
	return described
}

func (s settings) policy() Policy {
	refusesStop := s.flag("Unit.RefuseManualStop", false) || s.flag("Unit.X-OnlyManualStart", false)
	switch {
	case s.flag("Service.X-ReloadIfChanged", false):
		return reloadInPlace
	case refusesStop || !s.flag("Service.X-RestartIfChanged", true):
		return keepRunning
	case !s.flag("Service.X-StopIfChanged", true):
		return restartInPlace
	}
	return stopAndStart
}

// A unitFolder is the part of a listing that lies in UnitFolder, by unit.
type unitFolder struct {
	files map[string]File
	// dropIns are in the order in which they apply, without masked ones.
	dropIns map[string][]File
	// wanted and required have the names in a unit's folders of links.
	wanted, required map[string][]string
}

func newUnitFolder(listing Listing) unitFolder {
	folder := unitFolder{
		files:    map[string]File{},
		dropIns:  map[string][]File{},
		wanted:   map[string][]string{},
		required: map[string][]string{},
	}
	for _, name := range slices.Sorted(maps.Keys(listing.Files)) {
		file := listing.Files[name]
		below, inFolder := strings.CutPrefix(name, UnitFolder+"/")
		owner, _, isDropIn := strings.Cut(below, ".d/")
		switch {
		case !inFolder || !IsUnitName(owner):
		case !isDropIn:
			folder.files[owner] = file
		case !file.masked():
			folder.dropIns[owner] = append(folder.dropIns[owner], file)
		}
	}
	for _, name := range listing.Names {
		links := path.Base(path.Dir(name))
		owner := strings.TrimSuffix(links, path.Ext(links))
		switch {
		case !IsUnitName(owner):
		case path.Ext(links) == ".requires":
			folder.required[owner] = append(folder.required[owner], path.Base(name))
		default:
			folder.wanted[owner] = append(folder.wanted[owner], path.Base(name))
		}
	}
	return folder
}

// describe gives the system its units and their dependencies.
func (f unitFolder) describe(system *System) {
	system.Units = map[string]Unit{}
	system.Needs = map[string][]string{}
	system.Wants = map[string][]string{}
	system.PartOf = map[string][]string{}
	depend := func(on map[string][]string, name string, others []string) {
		if all := f.mainNames(append(others, on[f.mainName(name)]...)); len(all) > 0 {
			on[f.mainName(name)] = all
		}
	}
	for name, others := range f.wanted {
		depend(system.Wants, name, others)
	}
	for name, others := range f.required {
		depend(system.Needs, name, others)
	}

	add := func(name string, files []File, dropInsOnly bool) {
		found := parseSettings(files)
		described := found.unit()
		described.DropInsOnly = dropInsOnly
		described.Sockets = f.mainNames(found.names("Service.Sockets"))
		system.Units[name] = described
		depend(system.Needs, name, found.names("Unit.Requires", "Unit.BindsTo"))
		depend(system.Wants, name, found.names("Unit.Wants", "Unit.Upholds"))
		depend(system.PartOf, name, found.names("Unit.PartOf", "Unit.Requisite"))
	}
	for name, file := range f.files {
		if file.masked() {
			system.Units[name] = Unit{Masked: true}
		} else if f.mainName(name) == name {
			add(name, append([]File{file}, f.dropIns[name]...), false)
		}
	}
	for name, dropIns := range f.dropIns {
		_, hasFile := f.files[name]
		template, hasTemplate := f.files[templateOf(name)]
		if !hasFile && hasTemplate && !template.masked() {
			add(name, slices.Concat([]File{template}, f.dropIns[templateOf(name)], dropIns), true)
		}
	}
}

// mainName resolves an alias, which is a link to another unit's file. systemd lists a unit by its main name.
func (f unitFolder) mainName(name string) string {
	file, exists := f.files[name]
	main := path.Base(file.Path)
	_, mainExists := f.files[main]
	if exists && mainExists && main != templateOf(name) {
		return main
	}
	return name
}

// mainNames gives each unit once, sorted. It keeps a name with a specifier such as %i, which expand resolves.
func (f unitFolder) mainNames(names []string) []string {
	var main []string
	for _, name := range names {
		if IsUnitName(expand(name, "template@instance.service")) {
			main = append(main, f.mainName(name))
		}
	}
	slices.Sort(main)
	return slices.Compact(main)
}

// expand resolves the specifier %i in the name of a unit that another, the owner, depends on.
func expand(name, owner string) string {
	_, instance, _ := strings.Cut(strings.TrimSuffix(owner, path.Ext(owner)), "@")
	return strings.ReplaceAll(name, "%i", instance)
}
