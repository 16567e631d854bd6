package install

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// defaultTarball takes the architecture. Its contents change every week, so it has no fixed checksum.
const defaultTarball = "https://github.com/nix-community/nixos-images/releases/download/nixos-26.05/" +
	"nixos-kexec-installer-noninteractive-%s-linux.tar.gz"

// A tarball is where a kexec installer comes from: a URL, or else a file of the deployer.
type tarball struct {
	url  *url.URL
	file string
	// sha256 is in lower-case hex, or empty.
	sha256 string
}

// CheckKexec refuses a URL that the host could not download.
// Anything else is taken for a file, which need not exist yet.
func CheckKexec(source string) error {
	_, err := parseTarball(source)
	return err
}

func parseTarball(source string) (tarball, error) {
	source = strings.TrimSpace(source)
	if !strings.Contains(source, "://") {
		return tarball{file: remote.UserFile(source)}, nil
	}
	// The parser's own error would quote the URL, which may hold a token.
	u, err := url.Parse(source)
	if err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return tarball{}, errors.New("it is neither an HTTP(S) URL nor the path of a file")
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return tarball{url: u}, nil
}

// ParseSHA256 returns in lower-case hex a checksum as sha256sum prints it, as GitHub shows it
// (sha256:HEX) or as Nix does (sha256-BASE64).
func ParseSHA256(text string) (string, error) {
	var sum []byte
	var err error
	// sha256sum puts the file's name after the checksum.
	word, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	if encoded, ok := strings.CutPrefix(word, "sha256-"); ok {
		sum, err = base64.StdEncoding.DecodeString(encoded)
	} else {
		sum, err = hex.DecodeString(strings.TrimPrefix(strings.ToLower(word), "sha256:"))
	}
	if err != nil || len(sum) != sha256.Size {
		return "", errors.New("it is not a SHA-256 checksum: give the 64 hex digits that sha256sum prints")
	}
	return hex.EncodeToString(sum), nil
}

// findTarball reads the arguments kexec and kexec_sha256. machine is as `uname -m` prints it.
func findTarball(source, checksum, machine string) (tarball, error) {
	if strings.TrimSpace(source) == "" {
		if machine != "x86_64" && machine != "aarch64" {
			err := fmt.Errorf("nixos-images has no installer for %s: build one and give its path", machine)
			return tarball{}, &PayloadError{"kexec", err}
		}
		source = fmt.Sprintf(defaultTarball, machine)
	}
	t, err := parseTarball(source)
	if err == nil && t.url == nil {
		_, err = os.Stat(t.file)
	}
	if err != nil {
		return tarball{}, &PayloadError{"kexec", err}
	}
	if strings.TrimSpace(checksum) != "" {
		if t.sha256, err = ParseSHA256(checksum); err != nil {
			return tarball{}, &PayloadError{"kexec_sha256", err}
		}
	}
	return t, nil
}

// String leaves out the parts of a URL that may be secret.
func (t tarball) String() string {
	if t.url == nil {
		return t.file
	}
	return t.url.Scheme + "://" + t.url.Host + t.url.EscapedPath()
}

// unpackOn brings the installer to the host, and returns its size there.
// The host downloads a URL itself if it can, since its link is usually the faster one.
func (t tarball) unpackOn(ctx context.Context, h *host) (size int64, err error) {
	var method string
	var input io.Reader
	switch {
	case t.url != nil && h.has("curl"):
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(t.url.String())
		method = "curl"
		input = strings.NewReader(`url = "` + quoted + "\"\n")
	case t.url != nil && h.has("wget"):
		method = "wget"
		input = strings.NewReader(t.url.String() + "\n")
	default:
		content, err := t.open(ctx)
		if err != nil {
			return 0, &PayloadError{"kexec", err}
		}
		defer content.Close()
		method = "upload"
		input = content
	}
	kibibytes, err := h.runOrRefuse(ctx, "unpack-installer.sh", input, method, t.sha256)
	return parseSize(kibibytes, 1024), err
}

// open reads the tarball on the deployer.
func (t tarball) open(ctx context.Context) (io.ReadCloser, error) {
	if t.url == nil {
		return os.Open(t.file)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.url.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		// The outer error only adds the whole URL.
		return nil, fmt.Errorf("downloading %s: %w", t, errors.Unwrap(err))
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("downloading %s: %s", t, response.Status)
	}
	return response.Body, nil
}
