package install

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestChecksumReadsInEverySpelling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sum := rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "sum")
		want := hex.EncodeToString(sum)
		for _, text := range []string{
			want, strings.ToUpper(want) + "\r\n", " sha256:" + want, want + "  installer.tar.gz\n",
			"sha256-" + base64.StdEncoding.EncodeToString(sum),
		} {
			if got, err := ParseSHA256(text); got != want {
				t.Errorf("ParseSHA256(%q) = %q, %v", text, got, err)
			}
		}
		if got, err := ParseSHA256(want[:rapid.IntRange(0, 63).Draw(t, "length")]); err == nil {
			t.Errorf("a short checksum reads as %s", got)
		}
	})
}

func TestFactsReadInAnyOrderAmongOtherLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kibibytes := rapid.Int64Range(0, 1<<40).Draw(t, "memory")
		sectors := rapid.Int64Range(0, 1<<40).Draw(t, "sectors")
		lines := []string{
			"phase=installer", fmt.Sprint("memory=", kibibytes), fmt.Sprint("disk=/dev/vda ", sectors),
			"connection=fe80::1%eth0 40000 fe80::2%eth0 22", "lockdown=none", "kexec_disabled=1",
			"other" + rapid.StringMatching(`[^\n]*`).Draw(t, "noise"),
		}
		f := parseFacts(strings.Join(rapid.Permutation(lines).Draw(t, "lines"), "\n"))
		got := fmt.Sprint(f.phase, f.memory, f.diskSizes["/dev/vda"], f.addresses, f.lockdown == "", f.kexecDisabled)
		if want := fmt.Sprint(installer, kibibytes<<10, sectors<<9, []string{"fe80::1", "fe80::2"}, true, true); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func FuzzFactsAndChecksum(f *testing.F) {
	f.Add("phase=stock\nmemory=2000000\ndisk=/dev/vda 52428800\nconnection=192.0.2.1 1 192.0.2.2 22\n")
	f.Add("sha256:" + strings.Repeat("aB", 32))
	f.Fuzz(func(t *testing.T, text string) {
		facts := parseFacts(text)
		if facts.memory < 0 || len(facts.addresses)%2 != 0 || strings.ContainsAny(strings.Join(facts.addresses, ""), " -%") {
			t.Errorf("facts = %+v", facts)
		}
		if sum, err := ParseSHA256(text); err == nil {
			if again, _ := ParseSHA256(sum); again != sum || len(sum) != 64 {
				t.Errorf("ParseSHA256 gives %q, and then %q", sum, again)
			}
		}
	})
}

func TestDefaultInstallerSuitsTheMachine(t *testing.T) {
	found, err := findTarball(" ", "", "aarch64")
	if err != nil || !strings.HasSuffix(found.String(), "/nixos-kexec-installer-noninteractive-aarch64-linux.tar.gz") {
		t.Errorf("for aarch64: %s, %v", found, err)
	}
	if found, err := findTarball("", "", "riscv64"); err == nil {
		t.Errorf("for riscv64: %s", found)
	}
}

func TestStandardDiskMustHoldTheSystemByItself(t *testing.T) {
	h := host{facts: facts{diskSizes: map[string]int64{"/dev/vda": 4e9, "/dev/vdb": 50e9}}}
	standard := payload{diskScript: "/nix/store/00000000000000000000000000000000-cloudless-disk", systemSize: 3e9}
	if err := h.checkRoom(standard, "/dev/vda"); err == nil || !strings.Contains(err.Error(), "4.67 GB on /dev/vda") {
		t.Errorf("on the small disk: %v", err)
	}
	if err := h.checkRoom(standard, "/dev/vdb"); err != nil {
		t.Errorf("on the large disk: %v", err)
	}
}
