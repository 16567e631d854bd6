package nixeval

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const marker = "do-not-copy-this-secret"

func (f *fixture) storeHolds(text string) bool {
	return exec.CommandContext(f.Context(), "grep", "-rqF", text, f.store.Root).Run() == nil
}

func TestUntrackedFilesStayOutOfTheStore(t *testing.T) {
	eachNix(t, func(f *fixture) {
		testenv.WriteFile(f, filepath.Join(f.dir, "db.key"), marker)
		f.fails("path:"+f.dir+"#web", Request{}, "db.key", `Leave "path:" out`)

		for _, name := range []string{"terraform.tfstate", "prod.auto.tfvars"} {
			testenv.WriteFile(f, filepath.Join(f.dir, name), marker)
		}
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
		".terraform/terraform.tfstate", "terraform.tfstate.d/stage/terraform.tfstate", "tfplan", "next.tfplan",
	} {
		file := testenv.WriteFile(t, filepath.Join(f.dir, name), marker)
		for _, source := range []string{
			f.dir, "path:" + f.dir, "path:" + filepath.Dir(f.dir) + "?dir=infra",
			f.dir + "/stand-in", f.dir + "/flake.nix",
		} {
			f.fails(source+"#web", Request{}, "would copy "+file+" into", "git init")
		}
		testenv.Must(t, os.Remove(file))
	}
	testenv.WriteFile(t, filepath.Join(f.dir, "terraform.tfvars.example"), "")
	f.system(f.dir+"#web", Request{})
	if f.storeHolds(marker) {
		t.Error("a private file reached the store")
	}
}

func TestTrackedStateAndPlansAreRefusedUnlessMeantToBeCommitted(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"terraform.tfstate":     `{"serial":1,"encrypted_data":"flWOGQ==","encryption_version":"v0"}`,
		"prod.tfstate.age":      marker,
		"testdata/old.tfstate":  marker,
		"bin/tfplan":            "#!/bin/sh",
		"docs/a.tfstates-guide": "",
	} {
		testenv.WriteFile(t, filepath.Join(dir, name), content)
	}
	testflake.Track(t, dir)
	repository := folder{root: dir, git: true}
	testenv.Must(t, repository.checkPrivate(t.Context()))

	for name, content := range map[string]string{
		"prod.tfstate": `{"version":4}`, "envs/errored.tfstate.backup": marker,
		"tfplan": zipMagic, "envs/next.tfplan": zipMagic,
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
