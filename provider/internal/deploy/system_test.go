package deploy

import (
	"maps"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

func TestPackagesAreNamedAsNixDoes(t *testing.T) {
	var closure []hostjob.StorePath
	for _, name := range []string{
		"openssl-3.4.1", "openssl-3.4.1-bin", "glibc-2.42-67", "python3-3.13.2", "python3-3.12.9", "font-1.0-beta",
		"etc", "unit-nginx.service", "unit-getty-1.service", "fix-0001-build.patch", "unit-user-.slice",
	} {
		path := nixstore.Path("/nix/store/" + strings.Repeat("a", 32) + "-" + name)
		closure = append(closure, hostjob.StorePath{Path: path, Size: 1})
	}
	contents := ContentsOf(closure)
	want := map[string]string{"openssl": "3.4.1", "glibc": "2.42-67", "python3": "3.12.9, 3.13.2", "font": "1.0-beta"}
	if got := contents.Packages; !maps.Equal(got, want) {
		t.Errorf("packages = %v, want %v", got, want)
	}
	wantEqual(t, "size", contents.Size, 11)
}

func TestUnitNamesAreCompletedAndHoldNoShellSyntax(t *testing.T) {
	for text, want := range map[string]string{
		" nginx\r\n": "nginx.service", "php8.2": "php8.2.service", "a@b.timer": "a@b.timer",
		`a\x2db.mount`: `a\x2db.mount`, "backup-*": "backup-*",
		"--now": "", "a b": "", "a/../b": "", "$(x)": "", "": "",
	} {
		got, _ := ParseUnitPattern(text)
		wantEqual(t, text, got, want)
	}
}
