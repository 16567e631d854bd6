package hostbuild

import (
	"bufio"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const somePath = "/nix/store/00000000000000000000000000000000-some"

func TestADerivationReadsAsItWasWritten(t *testing.T) {
	names := rapid.StringMatching(`[a-z]{1,5}`)
	paths := rapid.Map(names, func(name string) nixstore.Path { return nixstore.Path(somePath + name) })
	rapid.Check(t, func(t *rapid.T) {
		want := Derivation{
			Platform: rapid.StringMatching(`[a-z0-9_]{1,8}-[a-z]{1,6}`).Draw(t, "platform"),
			Outputs:  rapid.MapOfN(names, paths, 1, 3).Draw(t, "outputs"),
			Inputs:   rapid.MapOfN(paths, rapid.SliceOfN(names, 1, 3), 0, 3).Draw(t, "inputs"),
		}
		var outputs, inputs []string
		for name, path := range want.Outputs {
			outputs = append(outputs, fmt.Sprintf(`(%q,%q,"r:sha256","")`, name, path))
		}
		for path, names := range want.Inputs {
			inputs = append(inputs, fmt.Sprintf(`(%q,["%s"])`, path, strings.Join(names, `","`)))
		}
		head := fmt.Sprintf(`Derive([%s],[%s],[%q],%q`,
			strings.Join(outputs, ","), strings.Join(inputs, ","), somePath, want.Platform)

		got, err := parseDerivation(head + rapid.String().Draw(t, "rest"))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
		if _, err := parseDerivation(head[:rapid.IntRange(0, len(head)-1).Draw(t, "cut")]); err == nil {
			t.Error("a derivation that is cut short reads without an error")
		}
	})
}

func TestALogGivesTheSameLinesHoweverItIsCutIntoMessages(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringMatching(`[a-zé>]{0,9}`)).Draw(t, "lines")
		var log, stream string
		for _, line := range want {
			log += line + "\n"
		}
		for offset := 0; offset < len(log); {
			count := rapid.IntRange(1, len(log)-offset).Draw(t, "count")
			stream += fmt.Sprintf("log %d %d\n%s", offset, count, log[offset:offset+count])
			offset += count
		}

		var got []string
		var reader logReader
		input := bufio.NewReader(strings.NewReader(stream))
		for m, err := readMessage(input); err == nil; m, err = readMessage(input) {
			got = append(got, reader.add(m.number, m.log)...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestALogThatSkipsAheadDropsTheBrokenLines(t *testing.T) {
	var reader logReader
	got := slices.Concat(reader.add(0, []byte("one\ntw")), reader.add(100, []byte("ne\nten\n")))
	if want := []string{"one", "ten"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheExcerptHasTheBuildersLastWordsAndTheFirstError(t *testing.T) {
	log := strings.Repeat("gcc> early\n", 100) + "gcc> error: from https://user:token@cache/x\n" +
		"error: builder failed\n" + strings.Repeat("error: 1 dependencies failed\n", 60)
	got := excerpt(log)
	if !strings.Contains(got, "gcc> error: from https://cache/x\nerror: builder failed") ||
		strings.Count(got, "\n") >= linesBeforeError+linesOfError {
		t.Errorf("got:\n%s", got)
	}
}

func TestCauses(t *testing.T) {
	for _, c := range []struct {
		status, log string
		want        Cause
	}{
		{"100", "error: builder for 'x.drv' failed with exit code 2", CauseBuilder},
		{"", "", CauseStopped},
		{"1", "error: interrupted by the user", CauseStopped},
		{"137", "", CauseMemory},
		{"100", "x> g++: fatal error: Killed signal terminated program cc1plus", CauseMemory},
		{"1", "error: unable to download 'x': writing to file: No space left on device", CauseDiskFull},
		{"1", "error: a 'aarch64-darwin' with features {} is required to build 'x.drv'", CausePlatform},
		{"100", "x> error: cannot download x.tar.gz from any mirror", CauseDownload},
	} {
		if got := causeOf(c.status, c.log); got != c.want {
			t.Errorf("causeOf(%q, %q) = %d, want %d", c.status, c.log, got, c.want)
		}
	}
}

func TestADryRunTellsFetchedFromUnavailablePaths(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mebibytes := rapid.Int64Range(0, 1e6).Draw(t, "size")
		parts := []string{
			fmt.Sprintf("these 2 paths will be fetched (1.50 MiB download, %d.00 MiB unpacked):\n  %sa\n  %[2]sb\n",
				mebibytes, somePath),
			"don't know how to build these paths:\n  " + somePath + "\n",
			"warning: error: unable to download 'http://cache': Timeout (28); retrying in 270 ms\n",
		}
		got := parseDryRun(strings.Join(rapid.Permutation(parts).Draw(t, "parts"), ""))
		want := dryRunAnswer{unavailable: []nixstore.Path{somePath}, fetchedSize: mebibytes << 20}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func FuzzWhatAHostOrADerivationSays(f *testing.F) {
	f.Add(`Derive([("out","` + somePath + `","","")],[("` + somePath + `.drv",["out"])],[],"x86_64-linux",`)
	f.Add("machine x86_64\njob ABC\nlog 0 9\n\x1b[31mred\nhas 1\nfailed 100\n")
	f.Add("this path will be fetched (1 MiB download, 2.5 GiB unpacked):\nwarning: unable to download \x1b]0;x\a\n")
	f.Fuzz(func(t *testing.T, text string) {
		derivation, _ := parseDerivation(text)
		answer := parseDryRun(text)
		shown := append(strings.Split(excerpt(text), "\n"), derivation.Platform, answer.cacheError)
		var reader logReader
		input := bufio.NewReader(strings.NewReader(text))
		for m, err := readMessage(input); err == nil; m, err = readMessage(input) {
			shown = append(append(shown, m.value), reader.add(m.number, m.log)...)
		}
		for _, line := range shown {
			if strings.ContainsFunc(line, unicode.IsControl) || !utf8.ValidString(line) {
				t.Errorf("%q is not safe to print", line)
			}
		}
		if answer.fetchedSize < 0 || reader.offset < 0 {
			t.Errorf("size = %d, offset = %d", answer.fetchedSize, reader.offset)
		}
	})
}
