package changes

import (
	"fmt"
	"maps"
	"slices"
)

// NewBootParts lists the system's BootParts that differ from the booted ones. It is empty if those are not known.
func (s *System) NewBootParts(booted Parts) []string {
	if len(booted) == 0 {
		return nil
	}
	return slices.DeleteFunc(BootParts(), func(name string) bool { return s.Parts[name] == booted[name] })
}

// Inhibitors lists what makes NixOS refuse a switch, each as `NAME: "OLD" -> "NEW"`.
func Inhibitors(old, next *System) []string {
	var found []string
	add := func(name, before, after string) {
		if before != after {
			// The name is quoted only to escape what a terminal would act on.
			quoted := fmt.Sprintf("%q", name)
			found = append(found, fmt.Sprintf("%s: %q -> %q", quoted[1:len(quoted)-1], before, after))
		}
	}
	// An inhibitor that only one of the systems has inhibits nothing.
	for _, name := range slices.Sorted(maps.Keys(old.Inhibitors)) {
		if after, shared := next.Inhibitors[name]; shared {
			add(name, old.Inhibitors[name], after)
		}
	}
	add(initInterfaceFile, old.InitInterface, next.InitInterface)
	return found
}
