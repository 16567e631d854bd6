package delta

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/bits"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// cksum stands in for the program of that name. TestSumsAreThoseOfTheCksumProgram compares the two.
func cksum(data []byte) uint32 {
	data = slices.Clone(data)
	for size := len(data); size > 0; size >>= 8 {
		data = append(data, byte(size))
	}
	_, _ = mirror{bytes.NewReader(data)}.Read(data)
	return ^bits.Reverse32(sumOf(data))
}

func TestSumsAreThoseOfTheCksumProgram(t *testing.T) {
	for _, size := range BlockSizes {
		data := noise(1, size+1)
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "cksum"))
		cmd.Stdin = bytes.NewReader(data[1:])
		if got, want := fmt.Sprint(cksum(data[1:]), size), testenv.Output(t, cmd); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		mirrored, err := io.ReadAll(mirror{bytes.NewReader(data)})
		testenv.Must(t, err)
		rolled := newRoller(size).roll(sumOf(mirrored[:size]), mirrored[0], mirrored[size])
		if want := fromCksum(cksum(data[1:]), size); rolled != want {
			t.Errorf("a block of %d rolls to %#x, want %#x", size, rolled, want)
		}
	}
}

// search runs every round, with blocks that a host extracts, and returns the copies and the number of checksums.
func search(t rapid.TB, old, data []byte, renames ...Rename) (copies []Copy, checksums int) {
	s := NewSearch(int64(len(old)), int64(len(data)), renames)
	for round, size := range BlockSizes {
		h := &host{old: bytes.NewReader(old), decode: libraryDecode}
		var e Encoder
		must(t, e.Reset(nil, int64(len(old)), h))
		for _, span := range s.Wanted(round) {
			must(t, e.Extract(span))
		}
		must(t, e.Flush())
		var cksums []uint32
		for block := range slices.Chunk(h.got, size) {
			cksums = append(cksums, cksum(block))
		}
		checksums += len(cksums)
		must(t, s.Scan(round, cksums, bytes.NewReader(data)))
	}
	return s.Copies(), checksums
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sendCopies checks that data arrives from an encoder without the old data, and returns the bytes that it took.
func sendCopies(t rapid.TB, old, data []byte, copies []Copy) int {
	t.Helper()
	h := &host{old: bytes.NewReader(old), decode: libraryDecode}
	var e Encoder
	must(t, e.Reset(nil, int64(len(old)), h))
	must(t, e.Copy(bytes.NewReader(data), int64(len(data)), Span{Size: int64(len(old))}, copies))
	must(t, e.Flush())
	if !bytes.Equal(h.got, data) {
		t.Fatalf("got %d bytes of %d, or other bytes", len(h.got), len(data))
	}
	return h.sent
}

var someRenames = []Rename{
	{New: hashAlphabet + "-libc-2.41", Old: strings.Repeat("a", 32) + "-libc-2.40"},
	{New: strings.Repeat("b1", 16) + "-ssl-3.10", Old: strings.Repeat("c", 32) + "-ssl-3.9"},
}

// rebuild writes each rename into copies of some data, at the same places.
func rebuild(data []byte, places []int) (old, rebuilt []byte) {
	old, rebuilt = slices.Clone(data), slices.Clone(data)
	for i, at := range slices.Compact(slices.Sorted(slices.Values(places))) {
		if at*50+50 <= len(data) {
			// The first name changes with its hash. The second has another length, so only its hash is written.
			size := []int{len(someRenames[0].New), hashLength}[i%2]
			copy(old[at*50:], someRenames[i%2].Old[:size])
			copy(rebuilt[at*50:], someRenames[i%2].New[:size])
		}
	}
	return old, rebuilt
}

func TestUndoingRenamesGivesTheOldData(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{0, 50, 3000, 300_000}).Draw(t, "size")
		data := noise(rapid.Uint64().Draw(t, "seed"), size)
		if rapid.Bool().Draw(t, "all in the alphabet of hashes") {
			data = bytes.Repeat([]byte("7"), size)
		}
		// The second range is where the rewriter's first buffer ends.
		place := rapid.OneOf(rapid.IntRange(0, size/50), rapid.IntRange(2615, 2635))
		old, rebuilt := rebuild(data, rapid.SliceOf(place).Draw(t, "places"))
		sum, copies, err := Guess(iotest.HalfReader(bytes.NewReader(rebuilt)), int64(size), someRenames)
		if want := sha256.Sum256(old); err != nil || !bytes.Equal(sum, want[:]) {
			t.Fatalf("the guess is not the old data; error: %v", err)
		}
		sendCopies(t, old, rebuilt, copies)
	})
}

func TestWhatASearchFindsArrivesIntact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		data := noise(seed, rapid.SampledFrom([]int{0, 300, 9000, 150_000}).Draw(t, "old size"))
		mask := rapid.SampledFrom([]byte{0xff, 0x03, 0}).Draw(t, "mask")
		for i := range data {
			data[i] &= mask
		}
		old, rebuilt := rebuild(data, rapid.SliceOf(rapid.IntRange(0, 3000)).Draw(t, "places"))
		longest := rapid.SampledFrom([]int{3000, 200_000}).Draw(t, "longest run")
		data = shuffle(seed, rebuilt, rapid.IntRange(0, 300_000).Draw(t, "size"), longest)
		copies, _ := search(t, old, data, someRenames...)
		sendCopies(t, old, data, copies)
	})
}

func FuzzSearch(f *testing.F) {
	old, rebuilt := rebuild(noise(1, 3000), []int{0, 7, 59})
	f.Add(old, slices.Concat([]byte("new"), rebuilt))
	f.Fuzz(func(t *testing.T, old, data []byte) {
		copies, _ := search(t, old, data, someRenames...)
		sendCopies(t, old, data, copies)
	})
}

func TestASearchFindsChangesInDataLargerThanTheWindow(t *testing.T) {
	const mb = 1 << 20
	// A file occurs twice, further apart than the window reaches.
	twice := noise(2, mb+1000)
	old := slices.Concat(noise(3, 5000), twice, noise(1, WindowSize+mb), twice)
	data := slices.Concat(noise(4, 777), old[:9*mb], noise(5, 20), old[9*mb+20:])
	copies, checksums := search(t, old, data)
	if sent := sendCopies(t, old, data, copies); sent > 10_000 || checksums > len(old)/BlockSizes[0]+100 {
		t.Errorf("sent %d bytes, for %d checksums", sent, checksums)
	}
}

func TestCompressedDataThatChangedCostsFewChecksums(t *testing.T) {
	const size = 2 << 20
	if _, checksums := search(t, noise(1, size), noise(2, size)); checksums > size/BlockSizes[0]+100 {
		t.Errorf("took %d checksums", checksums)
	}
}
