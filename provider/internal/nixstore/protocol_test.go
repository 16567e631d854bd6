package nixstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// The wire format is the same in both directions, so a Request can encode replies too.

func infosReply(infos []Info) (r Request) {
	for _, info := range infos {
		r = appendList(r.text(string(info.Path)).text(string(info.Deriver)), info.References)
		r = r.number(uint64(info.NarSize)).number(uint64(info.NarSize)).text(info.NarHash).text(info.ContentAddress)
		r = appendList(r, info.Signatures)
	}
	return r.text("")
}

func words(r Request, words ...string) Request {
	for _, word := range words {
		r = r.text(word)
	}
	return r
}

var anyInfo = rapid.Custom(func(t *rapid.T) Info {
	return Info{
		Path:           anyPath.Draw(t, "path"),
		Deriver:        rapid.OneOf(anyPath, rapid.Just(Path(""))).Draw(t, "deriver"),
		References:     rapid.SliceOfN(anyPath, 1, 4).Draw(t, "references"),
		NarHash:        rapid.String().Draw(t, "hash"),
		NarSize:        rapid.Int64Range(0, maxSize).Draw(t, "size"),
		ContentAddress: rapid.String().Draw(t, "content address"),
		Signatures:     rapid.SliceOfN(rapid.String(), 1, 3).Draw(t, "signatures"),
	}
})

// drawNode appends a node whose names and contents look like keywords, and counts its entries.
func drawNode(t *rapid.T, r Request, depth int, entries *int) Request {
	tricky := rapid.SampledFrom([]string{"(", ")", "name", "contents", "target", "entry", "longer than any keyword"})
	*entries++
	r = words(r, "(", "type")
	switch rapid.IntRange(0, min(depth+2, 3)).Draw(t, "kind") {
	case 0:
		r = words(r, "regular", "contents", tricky.Draw(t, "contents"))
	case 1:
		r = words(r, "regular", "executable", "", "contents", "")
	case 2:
		r = words(r, "symlink", "target", tricky.Draw(t, "target"))
	default:
		r = r.text("directory")
		for range rapid.IntRange(0, 4).Draw(t, "entries") {
			r = drawNode(t, words(r, "entry", "(", "name", tricky.Draw(t, "name"), "node"), depth-1, entries).text(")")
		}
	}
	return r.text(")")
}

func TestInfosAreReadAsWrittenAndNeverInPart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(anyInfo, 1, 4).Draw(t, "infos")
		reply := infosReply(want)
		got, err := NewReplies(iotest.OneByteReader(bytes.NewReader(reply))).Infos()
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v", got, err)
		}
		cut := reply[:rapid.IntRange(0, len(reply)-1).Draw(t, "cut")]
		if got, err := NewReplies(bytes.NewReader(cut)).Infos(); got != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("a cut reply gives %v, %v", got, err)
		}
	})
}

func TestAnArchiveEndsAtItsLastByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := 0
		archive := drawNode(t, Request{}.text(archiveMagic), 3, &entries)
		replies := NewReplies(iotest.HalfReader(bytes.NewReader(Request(bytes.Repeat(archive, 2)).number(1))))

		if got, err := io.ReadAll(replies.Archive()); err != nil || !bytes.Equal(got, archive) {
			t.Fatalf("read %d of %d bytes: %v", len(got), len(archive), err)
		}
		if err := replies.walkArchive(func(entry) { entries-- }); err != nil || entries != 0 {
			t.Fatalf("%d entries were missed: %v", entries, err)
		}
		if err := replies.Imported(); err != nil {
			t.Fatalf("the next answer: %v", err)
		}
		cut := archive[:rapid.IntRange(0, len(archive)-1).Draw(t, "cut")]
		if _, err := io.ReadAll(NewReplies(bytes.NewReader(cut)).Archive()); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("a cut archive gives %v", err)
		}
	})
}

var readers = map[string]func(*Replies) error{
	"Hello":    (*Replies).Hello,
	"Imported": (*Replies).Imported,
	"Paths":    func(r *Replies) error { _, err := r.Paths(); return err },
	"Infos":    func(r *Replies) error { _, err := r.Infos(); return err },
	"Archive":  func(r *Replies) error { _, err := io.Copy(io.Discard, r.Archive()); return err },
	"walk":     func(r *Replies) error { return r.walkArchive(func(entry) {}) },
}

func TestAbsurdLengthsAndStrayTextAreRefused(t *testing.T) {
	replies := [][]byte{Request{}.number(1 << 62), Request{}.number(1<<64 - 1), []byte("Welcome to the host!\n")}
	for name, read := range readers {
		for _, reply := range replies {
			if err := read(NewReplies(bytes.NewReader(reply))); !errors.Is(err, ErrProtocol) {
				t.Errorf("%s of %q gives %v", name, reply, err)
			}
		}
	}
	outside := appendList(nil, []string{"/etc/passwd"})
	if _, err := NewReplies(bytes.NewReader(outside)).Paths(); !errors.Is(err, ErrProtocol) {
		t.Errorf("a path outside the store gives %v", err)
	}
}

func TestANixThatIsTooOldOrTooNewIsNamed(t *testing.T) {
	for version, want := range map[uint64]string{
		0x204: "protocol 2.4", 0x300: "protocol 3.0", 0x205: "<nil>", 0x2ff: "<nil>",
	} {
		err := NewReplies(bytes.NewReader(Request{}.number(serverMagic).number(version))).Hello()
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("version %#x gives %v", version, err)
		}
	}
}

func FuzzReplies(f *testing.F) {
	path := Path(Dir + "/" + someHash + "-a")
	f.Add([]byte(infosReply([]Info{{Path: path, References: []Path{path}, Signatures: []string{"key:sig"}}})))
	f.Add([]byte(appendList(nil, []Path{path})))
	archive := archiveMagic + " ( type directory entry ( name a node ( type regular contents x ) ) )"
	f.Add([]byte(words(nil, strings.Fields(archive)...)))
	f.Fuzz(func(t *testing.T, reply []byte) {
		for _, read := range readers {
			_ = read(NewReplies(bytes.NewReader(reply)))
		}
		if archive, _ := io.ReadAll(NewReplies(bytes.NewReader(reply)).Archive()); !bytes.HasPrefix(reply, archive) {
			t.Error("an archive was changed on its way")
		}
		infos, _ := NewReplies(bytes.NewReader(reply)).Infos()
		for _, info := range infos {
			for _, path := range append(info.References, info.Path) {
				if _, err := ParsePath(string(path)); err != nil {
					t.Error(err)
				}
			}
		}
	})
}
