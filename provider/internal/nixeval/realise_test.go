package nixeval

import (
	"errors"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestAnEvaluatedSystemIsBuiltLater(t *testing.T) {
	eachNix(t, func(f *fixture) {
		system := f.system(f.dir+"#web", Request{Installer: true})
		f.store.CollectGarbage()
		if len(system.Warnings) > 0 || f.has(system.Path) {
			f.Fatalf("evaluating must neither warn nor build: %+v", system)
		}
		built, err := f.builder.Realise(f.Context(), system.Derivation, nil)
		testenv.Must(f, err)
		// The apply of a saved plan has evaluated nothing.
		f.newRun()
		script, err := f.builder.Realise(f.Context(), system.DiskScriptDerivation, nil)
		testenv.Must(f, err)
		f.store.CollectGarbage()
		if built.Path != system.Path || script.Path != system.DiskScript || !f.has(built.Path) || !f.has(script.Path) {
			f.Errorf("built %+v and %+v, want both kept as in %+v", built, script, system)
		}

		noJobs := Request{Arguments: []string{"--max-jobs", "0", "--builders", ""}}
		_, err = f.builder.Realise(f.Context(), f.system(f.dir+"#web.example.org", noJobs).Derivation, nil)
		var failure *NixError
		if !errors.As(err, &failure) || !strings.Contains(failure.Hint, "build_on_target = true") {
			f.Errorf("the arguments of the evaluation forbid a build here, but got %v", err)
		}
	})
}
