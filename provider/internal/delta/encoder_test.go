package delta

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// A host follows an encoder's instructions.
type host struct {
	old    io.Reader
	decode func(frame, window []byte) ([]byte, error)

	window, got []byte
	sent        int
}

func (h *host) Load(offset, size int) error {
	h.window = append(h.window, make([]byte, max(offset+size-len(h.window), 0))...)
	_, err := io.ReadFull(h.old, h.window[offset:offset+size])
	return err
}

func (h *host) Patch(frame []byte) error {
	if len(frame) > MaxFrameSize || len(h.window) > WindowSize {
		return io.ErrShortBuffer
	}
	data, err := h.decode(frame, h.window)
	h.got, h.sent = append(h.got, data...), h.sent+len(frame)
	return err
}

func libraryDecode(frame, window []byte) ([]byte, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderDictRaw(0, window))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(frame, nil)
}

func programDecode(t *testing.T) func(frame, window []byte) ([]byte, error) {
	file := filepath.Join(t.TempDir(), "window")
	return func(frame, window []byte) ([]byte, error) {
		testenv.Must(t, os.WriteFile(file, window, 0o600))
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "zstd"), "-dq", "--patch-from="+file)
		cmd.Stdin, cmd.Stderr = bytes.NewReader(frame), t.Output()
		return cmd.Output()
	}
}

// roundTrip checks that data arrives, and returns the bytes that it took.
func roundTrip(t rapid.TB, decode func(frame, window []byte) ([]byte, error), old, data []byte) int {
	t.Helper()
	h := &host{old: bytes.NewReader(old), decode: decode}
	var e Encoder
	err := e.Reset(bytes.NewReader(old), int64(len(old)), h)
	if err == nil {
		err = e.Diff(bytes.NewReader(data), int64(len(data)), Span{Size: int64(len(old))})
	}
	if err == nil {
		err = e.Flush()
	}
	if err != nil || !bytes.Equal(h.got, data) {
		t.Fatalf("got %d bytes of %d, or other bytes; error: %v", len(h.got), len(data), err)
	}
	return h.sent
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

// shuffle builds new data from runs of old, at strides that recur, with new bytes between them.
func shuffle(seed uint64, old []byte, size, longest int) []byte {
	r := rand.New(rand.NewPCG(seed, 0))
	fresh := noise(seed+1, longest)
	var data []byte
	var shifts [4]int
	for len(data) < size && len(old) > 0 {
		shift := &shifts[r.IntN(len(shifts))]
		if r.IntN(8) == 0 {
			*shift = r.IntN(len(old))
		}
		from := (len(data) + *shift) % len(old)
		data = append(data, old[from:min(from+1+r.IntN(longest)>>r.IntN(12), len(old))]...)
		data = append(data, fresh[:r.IntN(longest)>>r.IntN(20)]...)
	}
	return data
}

func TestAnyChangeArrivesIntact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		old := noise(seed, rapid.IntRange(0, 300_000).Draw(t, "old size"))
		// Few distinct bytes make many false starts.
		mask := rapid.SampledFrom([]byte{0xff, 0x03, 0}).Draw(t, "mask")
		for i := range old {
			old[i] &= mask
		}
		longest := rapid.SampledFrom([]int{12, 100, 3000, 200_000}).Draw(t, "longest run")
		roundTrip(t, libraryDecode, old, shuffle(seed, old, rapid.IntRange(0, 400_000).Draw(t, "size"), longest))
	})
}

func FuzzDiff(f *testing.F) {
	text := []byte("a line of text that is long enough to be found again, and then some more of it")
	f.Add(text, slices.Concat(text[20:], []byte("new"), text))
	f.Add([]byte{}, text)
	f.Fuzz(func(t *testing.T, old, data []byte) { roundTrip(t, libraryDecode, old, data) })
}

func TestTheZstdProgramDecodesEveryKindOfBlock(t *testing.T) {
	old := noise(1, 1<<20)
	var data []byte
	for _, longest := range []int{12, 40, 300, 5000, 400_000} {
		data = append(data, shuffle(uint64(longest), old, 600_000, longest)...)
	}
	roundTrip(t, programDecode(t), old, slices.Concat(data, noise(2, 300_000), old))
}

func TestOnlyChangesAreSentHoweverLargeTheData(t *testing.T) {
	const mb = 1 << 20
	old := noise(1, 2*WindowSize+5*mb)
	rebuilt := slices.Clone(old)
	for at := 0; at+32 < len(rebuilt); at += 20_000 {
		copy(rebuilt[at:], "0123456789abcdfghijklmnpqrsvwxyz")
	}
	for name, c := range map[string]struct {
		data []byte
		most int
	}{
		"hashes replaced":       {rebuilt, len(old) / 400},
		"a long part inserted":  {slices.Concat(old[:3*mb], noise(2, 21*mb), old[3*mb:]), 22 * mb},
		"a long part replaced":  {slices.Concat(old[:3*mb], noise(2, 21*mb), old[24*mb:]), 22 * mb},
		"a long part removed":   {slices.Concat(old[:3*mb], old[29*mb:]), 20 * mb},
		"a later part repeated": {slices.Concat(old[:mb], old[22*mb:23*mb], old[mb:]), mb},
	} {
		t.Run(name, func(t *testing.T) {
			if sent := roundTrip(t, programDecode(t), old, c.data); sent > c.most {
				t.Errorf("sent %d bytes, want at most %d", sent, c.most)
			}
		})
	}
}

func TestLiteralsSurviveOldDataThatDiffers(t *testing.T) {
	old := noise(1, 200_000)
	h := &host{old: bytes.NewReader(noise(2, len(old))), decode: libraryDecode}
	var e Encoder
	testenv.Must(t, e.Reset(bytes.NewReader(old), int64(len(old)), h))
	testenv.Must(t, e.Literal(old))
	testenv.Must(t, e.Flush())
	if !bytes.Equal(h.got, old) {
		t.Error("a literal was taken from the old data")
	}
}
