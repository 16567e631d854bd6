package nixeval

import (
	"archive/zip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

const (
	marker = "do-not-copy-this-secret"
	state  = `{"version": 4, "serial": 1, "lineage": "a",
		"outputs": {"key": {"value": "` + marker + `"}}, "resources": []}`

	sopsState = `{"version": "ENC[AES256_GCM,data:NA==]", "lineage": "ENC[AES256_GCM,data:YQ==]", "resources": [],
		"sops": {"mac": "ENC[AES256_GCM,data:bQ==]"}}`
)

func zipOf(t *testing.T, name string) string {
	var archive strings.Builder
	writer := zip.NewWriter(&archive)
	_, err := writer.Create(name)
	testenv.Must(t, errors.Join(err, writer.Close()))
	return archive.String()
}

func textHoldsState(text string) bool {
	return holdsState(io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
}

func (f *fixture) storeHolds(text string) bool {
	return exec.CommandContext(f.Context(), "grep", "-rqF", text, f.store.Root).Run() == nil
}

func TestUntrackedFilesStayOutOfTheStore(t *testing.T) {
	eachNix(t, func(f *fixture) {
		testenv.WriteFile(f, filepath.Join(f.dir, "db.key"), marker)
		f.fails("path:"+f.dir+"#web", Request{}, "db.key", `Leave "path:" out`)

		testenv.WriteFile(f, filepath.Join(f.dir, "terraform.tfstate"), state)
		testenv.WriteFile(f, filepath.Join(f.dir, "prod.auto.tfvars"), marker)
		f.system(f.dir+"#echo", Request{Build: true, Values: text(t, "public greeting")})
		f.system("git+file://"+f.dir+"#web", Request{})

		testflake.Track(f, f.dir)
		f.fails(f.dir+"#web", Request{}, "terraform.tfstate", "git rm --cached")
		if f.storeHolds(marker) || !f.storeHolds("public greeting") {
			f.Error("the store must hold the values, and no private file")
		}
	})
}

func TestFolderOutsideGitWithTerraformFilesIsRefused(t *testing.T) {
	f := newFixture(t, testhost.Nix{}, "infra")
	for _, name := range []string{
		"terraform.tfstate", "terraform.tfstate.backup", "terraform.tfvars", "envs/Prod.auto.TFVARS.json",
		".terraform/terraform.tfstate", "terraform.tfstate.d/stage/terraform.tfstate", "tfplan", "before-upgrade.json",
	} {
		file := testenv.WriteFile(t, filepath.Join(f.dir, name), state)
		for _, source := range []string{
			f.dir, "path:" + f.dir, "path:" + filepath.Dir(f.dir) + "?dir=infra",
			f.dir + "/stand-in", f.dir + "/flake.nix",
		} {
			f.fails(source+"#web", Request{}, "would copy "+file+" into", "git init")
		}
		testenv.Must(t, os.Remove(file))
	}
	// Terraform makes an empty file first, and fills it during the apply.
	empty := testenv.WriteFile(t, filepath.Join(f.dir, "terraform.tfstate"), "")
	f.fails(f.dir+"#web", Request{}, "would copy "+empty)
	testenv.WriteFile(t, empty, sopsState)
	testenv.WriteFile(t, filepath.Join(f.dir, "terraform.tfvars.example"), "")
	f.system(f.dir+"#web", Request{})
	if f.storeHolds(marker) {
		t.Error("a private file reached the store")
	}
}

func TestTrackedFilesAreJudgedByWhatTheyHold(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"terraform.tfstate":      `{"serial":1,"lineage":"a","encrypted_data":"flWOGQ==","encryption_version":"v0"}`,
		"prod.tfstate.sops.json": sopsState,
		"stage.tfstate":          "age-encryption.org/v1\n",
		"testdata/old.tfstate":   state,
		"bin/tfplan":             "#!/bin/sh",
		"site.tfplan":            zipOf(t, "index.html"),
		"pipeline.json":          `{"version": 2, "lineage": ["raw"], "outputs": []}`,
	} {
		testenv.WriteFile(t, filepath.Join(dir, name), content)
	}
	testenv.Must(t, os.Symlink("testdata/old.tfstate", filepath.Join(dir, "link.tfstate")))
	testflake.Track(t, dir)
	repository := folder{root: dir, dir: dir, git: true}
	testenv.Must(t, repository.checkPrivate(t.Context()))

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(state)
	testenv.Must(t, err)
	for name, content := range map[string]string{
		"backup.json":      state,
		"prod.tfstate.age": state,
		"pulled.txt":       utf16,
		"cut":              strings.TrimSuffix(state, `"}}, "resources": []}`),
		"envs/out":         zipOf(t, "tfplan"),
		"shown.json":       `{"format_version": "1.0", "terraform_version": "1.9.0", "values": {}}`,
		"backend":          `{"version": 3, "terraform_version": "1.9.0", "backend": {"config": {}}}`,
	} {
		file := testenv.WriteFile(t, filepath.Join(dir, name), content)
		testflake.Track(t, dir)
		refusal, ok := errors.AsType[*PrivateFileError](repository.checkPrivate(t.Context()))
		if !ok || refusal.File != file {
			t.Errorf("%s gave %v", name, refusal)
		}
		testenv.Must(t, os.Remove(file))
	}
}

func TestStateInASubmoduleOrARevisionIsRefusedWhereNixWouldCopyIt(t *testing.T) {
	eachNix(t, func(f *fixture) {
		private := testhost.TempDir(f)
		testenv.WriteFile(f, filepath.Join(private, "old"), state)
		commit(f, private)
		testrepo.Git(f, f.dir, "-c", "protocol.file.allow=always", "submodule", "add", private, "private")
		commit(f, f.dir)
		testrepo.Git(f, f.dir, "branch", "with-submodule")
		f.system(f.dir+"#web", Request{})
		f.fails(f.dir+"?submodules=1#web", Request{}, "private/old", "in "+f.dir+"/private,")
		f.fails("git+file://"+f.dir+"?ref=with-submodule&submodules=1#web", Request{}, "private/old")

		testenv.WriteFile(f, filepath.Join(f.dir, "oops"), state)
		commit(f, f.dir)
		testrepo.Git(f, f.dir, "branch", "with-state")
		f.system("git+file://"+f.dir+"?ref=with-submodule#web", Request{})
		testrepo.Git(f, f.dir, "rm", "oops")
		f.fails("git+file://"+f.dir+"?ref=with-state#web", Request{}, "oops", "part of with-state")

		flake := filepath.Join(f.dir, "flake.nix")
		testenv.WriteFile(f, flake, `{ outputs = _: { nixosConfigurations = import (./. + "/private/old"); }; }`)
		f.fails(f.dir+"#web", Request{}, "is in a submodule")
		for _, input := range []string{"inputs.self.submodules = true;", "inputs.self = {\n submodules = true; };"} {
			testenv.WriteFile(f, flake, "{ "+input+" outputs = _: { }; }")
			f.fails(f.dir+"#web", Request{}, "would copy", "private/old")
		}
		if f.storeHolds(marker) {
			f.Error("state reached the store")
		}
	})
}

func TestStateIsRecognisedInAnyOrderAndLayout(t *testing.T) {
	fields := []string{`"version": 4`, `"lineage": "a"`, `"resources": [{"sops": {}}]`, `"serial": 9`, `"more": null`}
	rapid.Check(t, func(t *rapid.T) {
		space := rapid.StringMatching(`[ \t\r\n]{0,3}`).Draw(t, "space")
		start := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "start")
		text := start + space + "{" + strings.Join(rapid.Permutation(fields).Draw(t, "order"), ","+space) + "}"
		if !textHoldsState(text) {
			t.Fatalf("%q is missed", text)
		}
	})
}

func FuzzHoldsState(f *testing.F) {
	f.Add(state)
	f.Add(zipMagic)
	f.Fuzz(func(t *testing.T, text string) {
		if textHoldsState("# " + text) {
			t.Errorf("a comment is taken for state: %q", text)
		}
		if textHoldsState(text) && !strings.HasPrefix(text, zipMagic) && !strings.Contains(text, "{") {
			t.Errorf("%q is taken for state", text)
		}
	})
}
