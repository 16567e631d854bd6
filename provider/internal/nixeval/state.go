package nixeval

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// zipMagic starts a saved plan.
const zipMagic = "PK\x03\x04"

// headSize is how much of a file is read to tell its format.
const headSize = 4096

// fileHoldsState is holdsState for a file on disk. Nix copies a link as a link, and leaves out a deleted file.
func fileHoldsState(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return holdsState(io.NewSectionReader(file, 0, info.Size()))
}

// holdsState reports whether content is Terraform's state or a saved plan, and is not encrypted.
// It reads only the start of what is neither JSON nor a zip archive.
func holdsState(content *io.SectionReader) bool {
	if bytes.HasPrefix(head(content), []byte(zipMagic)) {
		archive, err := zip.NewReader(content, content.Size())
		return err == nil && slices.ContainsFunc(archive.File, func(entry *zip.File) bool {
			return entry.Name == "tfplan" || entry.Name == "tfstate"
		})
	}
	// PowerShell redirects `terraform state pull` as UTF-16.
	fields := topLevelFields(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return fields[name] != 0 })
	}
	// sops keeps the names of the fields and encrypts their values. OpenTofu keeps only the serial and the lineage.
	if fields["sops"] == '{' {
		return false
	}
	numbered := '0' <= fields["version"] && fields["version"] <= '9'
	fromTerraform := fields["lineage"] == '"' || has("terraform_version")
	// The backend's settings, with their credentials, are in .terraform/terraform.tfstate.
	isState := numbered && fromTerraform && has("resources", "outputs", "modules", "backend")
	isShownAsJSON := has("format_version") && has("terraform_version") && has("values", "planned_values")
	return isState || isShownAsJSON
}

func head(content io.ReaderAt) []byte {
	start := make([]byte, headSize)
	n, _ := content.ReadAt(start, 0)
	return start[:n]
}

// topLevelFields returns the first byte of each value of a JSON object, which tells its type. A file that
// was cut short, or damaged by a merge, gives the fields up to there, the last with the byte '?'.
func topLevelFields(text io.Reader) map[string]byte {
	buffered := bufio.NewReaderSize(text, headSize)
	start, _ := buffered.Peek(headSize)
	if !bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		return nil
	}
	decoder := json.NewDecoder(buffered)
	_, _ = decoder.Token()
	fields := map[string]byte{}
	for {
		token, _ := decoder.Token()
		name, ok := token.(string)
		if !ok {
			return fields
		}
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			fields[name] = '?'
			return fields
		}
		fields[name] = value[0]
	}
}

// encryptedFormat matches the start of a file from sops, OpenTofu, age, GnuPG, git-crypt or Ansible Vault.
var encryptedFormat = regexp.MustCompile(
	`ENC\[AES256_GCM,|"encrypted_data"|^age-encryption\.org|^-----BEGIN (AGE|PGP) |^\x00GITCRYPT|^\$ANSIBLE_VAULT`)

func isEncrypted(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return encryptedFormat.Match(head(file))
}
