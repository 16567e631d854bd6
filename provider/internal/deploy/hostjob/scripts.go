package hostjob

import (
	"embed"
	"strings"
)

//go:embed scripts/*.sh
var fragments embed.FS

// The scripts that run on a host, each joined from fragments of the scripts folder.
var (
	inspectScript    = join("common", "report", "inspect")
	launchScript     = join("common", "report", "inspect", "launch")
	followScript     = join("common", "report", "follow")
	supervisorScript = join("common", "job", "files", "owners", "units", "profile", "activation", "rollback", "supervisor")
	rebootScript     = join("common", "reboot")
	checkScript      = join("check")
)

// join leaves out the comments at the left margin, which only the reader of a fragment needs.
func join(names ...string) string {
	var script strings.Builder
	for _, name := range names {
		text, err := fragments.ReadFile("scripts/" + name + ".sh")
		if err != nil {
			panic(err)
		}
		for line := range strings.Lines(string(text)) {
			if line != "\n" && line[0] != '#' {
				script.WriteString(line)
			}
		}
	}
	return script.String()
}

// quote makes text one word for sh.
func quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
