package deploy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

func TestReportedFilesAreReadBackWhateverTheirPaths(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		want, text := map[string]HostFile{}, "waiting\n"
		for _, name := range rapid.SliceOf(rapid.String()).Draw(r, "names") {
			if name = "/" + name; CheckPath(name) != nil {
				continue
			}
			file := HostFile{Digest: Digest(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(r, "digest")), Mode: rapid.Uint32Max(0o777).Draw(r, "mode")}
			want[name] = file
			text += fmt.Sprintf("file %x %o right %s\n", file.Digest, file.Mode, name)
		}
		if _, err := newReportReader(strings.NewReader(text)).next(nil); !errors.Is(err, io.ErrUnexpectedEOF) {
			r.Fatalf("a report without its end gave %v", err)
		}
		found, err := newReportReader(strings.NewReader(text + "end\n")).next(nil)
		if err != nil || !maps.Equal(found.files(), want) {
			r.Fatalf("read %v, want %v: %v", found.files(), want, err)
		}
	})
}

func FuzzReport(f *testing.F) {
	f.Add("generation-link system-3-link\nfile 00 400 right /a\nclosure-path /nix/store/x\nclosure-size 1\ndisk 1 /\noutput x\nend\n")
	f.Fuzz(func(t *testing.T, text string) {
		found, err := newReportReader(strings.NewReader(text)).next(nil)
		if err != nil {
			return
		}
		host := found.status()
		v := supervision{deployment: &deployment{hide: hider(nil)}, job: &job{before: host}}
		if lines := strings.Count(v.failure(found).Output, "\n"); lines >= outputLines || host.Generation < 0 {
			t.Errorf("%d lines of output and generation %d", lines, host.Generation)
		}
	})
}

func TestPackagesAreNamedAsNixDoes(t *testing.T) {
	contents := newContents()
	for _, name := range []string{
		"openssl-3.4.1", "openssl-3.4.1-bin", "glibc-2.42-67", "python3-3.13.2", "python3-3.12.9", "font-1.0-beta",
		"etc", "unit-nginx.service", "unit-getty-1.service", "fix-0001-build.patch", "unit-user-.slice",
	} {
		contents.add(nixstore.Path("/nix/store/"+strings.Repeat("a", 32)+"-"+name), 1)
	}
	want := map[string]string{"openssl": "3.4.1", "glibc": "2.42-67", "python3": "3.12.9, 3.13.2", "font": "1.0-beta"}
	if got := contents.Packages(); !maps.Equal(got, want) {
		t.Errorf("packages = %v, want %v", got, want)
	}
	wantEqual(t, "size", contents.Size, 11)
}

func TestOnlyAFailedInhibitorCheckAsksForAReboot(t *testing.T) {
	for _, c := range []struct {
		code   int
		output string
		want   bool
	}{
		{1, "Checking switch inhibitors...\nThere are changes to critical components of the system:", true},
		{1, "Pre-switch check 'switchInhibitors' failed", true},
		{100, "", true},
		{1, "Checking switch inhibitors... done\nPre-switch check 'disk' failed", false},
		{2, "the switch is inhibited", false},
	} {
		wantEqual(t, c.output, inhibited(c.code, strings.Split(c.output, "\n")), c.want)
	}
}

func TestUnitNamesAreCompletedAndHoldNoShellSyntax(t *testing.T) {
	for text, want := range map[string]string{
		" nginx\r\n": "nginx.service", "php8.2": "php8.2.service", "a@b.timer": "a@b.timer", `a\x2db.mount`: `a\x2db.mount`, "backup-*": "backup-*",
		"--now": "", "a b": "", "a/../b": "", "$(x)": "", "": "",
	} {
		got, _ := ParseUnitPattern(text)
		wantEqual(t, text, got, want)
	}
}
