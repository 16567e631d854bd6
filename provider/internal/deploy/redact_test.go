package deploy

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// secretFormats are the ways in which a file holds a value.
var secretFormats = []string{
	"%s", "\ufeff%s\r\n", "PASSWORD=%s\n", "export PASSWORD='%s' # rotated\n", "password: %s\n", "keys:\n  - \"%s\"\n",
	`{"user":"app","password":"%s","port":1}`, `password = "%s"`, "<password>%s</password>",
	"db:5432:*:app:%s\n", "postgres://app:%s@db/app", "machine db password %s\n",
}

func TestAValueIsBlankedInWhateverFormatHoldsIt(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		value := rapid.StringMatching(`[A-Z0-9][A-Z0-9!#+/_-]{3,30}`).Draw(r, "value")
		content := fmt.Sprintf(rapid.SampledFrom(secretFormats).Draw(r, "format"), value)
		got := Redact("cannot log in with ("+value+").", []File{secret("db", content)})
		if want := "cannot log in with ((secret))."; got != want {
			r.Fatalf("with the secret %q the text is %q, want %q", content, got, want)
		}
	})
}

func TestAPieceOfALongSecretIsBlankedAndOtherOutputStays(t *testing.T) {
	const key = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ"
	files := []File{
		secret("key", key),
		secret("json", "{\n              \"user\": \"app\"\n}\n"),
		values("public value"),
	}
	wantEqual(t, "a piece", Redact("bad key "+key[7:25]+"...", files), "bad key (secret)...")
	const harmless = "{ the user app is\n              indented by a public value }"
	wantEqual(t, "other output", Redact(harmless, files), harmless)
}

func TestOutputIsWithheldIfALargeSecretCanNoLongerBeRead(t *testing.T) {
	source := testenv.WriteFile(t, filepath.Join(t.TempDir(), "large"), strings.Repeat("hunter2-", maxHeldSize))
	file := secret("large", "")
	var err error
	file.Content, err = ReadContent(source)
	testenv.Must(t, err)
	wantEqual(t, "output", Redact("got hunter2-hunter2", []File{file}), "got (secret)")
	testenv.WriteFile(t, source, "rotated")
	wantEqual(t, "output", Redact("got hunter2-hunter2", []File{file}), withheld)
}

func FuzzRedact(f *testing.F) {
	f.Add("PASSWORD='hunter2'\r\nsecond line", "it said ")
	f.Fuzz(func(t *testing.T, content, lead string) {
		output := Redact(lead+content, []File{secret("db", content)})
		for line := range strings.Lines(strings.TrimPrefix(content, "\ufeff")) {
			line = strings.TrimSpace(line)
			// What is left between the blanks can spell a line only by chance.
			for part := range strings.SplitSeq(output, blanked) {
				if len(line) >= minValueSize && strings.Contains(part, line) {
					t.Fatalf("%q shows in %q", line, output)
				}
			}
		}
	})
}
