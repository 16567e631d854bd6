package hostjob

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func readMessage(text string) (message, error) {
	return newMessageReader(strings.NewReader(text)).next(nil)
}

func TestReportedFilesAreReadBackWhateverTheirPaths(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		want, text := map[string]FileStatus{}, "waiting\n"
		for _, path := range rapid.SliceOf(rapid.StringMatching(`/\PC*`)).Draw(r, "paths") {
			found := FileStatus{
				Digest: Digest(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(r, "digest")),
				Mode:   rapid.Uint32Max(0o777).Draw(r, "mode"),
			}
			want[path] = found
			text += fmt.Sprintf("file %x %o right %s\n", found.Digest, found.Mode, path)
		}
		if _, err := readMessage(text); !errors.Is(err, io.ErrUnexpectedEOF) {
			r.Fatalf("a message without its end gave %v", err)
		}
		found, err := readMessage(text + "end\n")
		if err != nil || !maps.Equal(found.files(), want) {
			r.Fatalf("read %v, want %v: %v", found.files(), want, err)
		}
	})
}

func TestAMessagePastItsBoundsIsRefused(t *testing.T) {
	for _, text := range []string{
		"note " + strings.Repeat("x", maxLineBytes) + "\n",
		strings.Repeat("note "+strings.Repeat("x", 1<<10)+"\n", maxMessageBytes>>10),
	} {
		if _, err := readMessage(text + "end\n"); err == nil {
			t.Errorf("%d bytes were accepted", len(text))
		}
	}
}

func FuzzMessage(f *testing.F) {
	f.Add("generation-link system-3-link\nfile 00 400 right /a\nclosure-path /nix/store/x\nclosure-size 1\n" +
		"disk 1 some /\nalive\nnow 5\nconfirm-by 3\nmanaged a:b /c\nfailed-unit a/b.service\nend\n")
	f.Add("running a\nlisted a\nlisted-file b\nlisted-path /nix/store/c\nlisted-size 1\nlisted-text YQ==\nend\n")
	f.Fuzz(func(t *testing.T, text string) {
		found, err := readMessage(text)
		if err != nil {
			return
		}
		record := found.record()
		if found.status().Generation < 0 || record.Result == "" && !found.has(keyAlive) {
			t.Errorf("status %+v, record %+v", found.status(), record)
		}
	})
}
