package install_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestInstallerComesFromAURLAndIsChecked(t *testing.T) {
	t.Parallel()
	for downloader, hidden := range map[string][]string{"curl": nil, "Wget": {"curl"}, "Go": {"curl", "wget"}} {
		t.Run(downloader, func(t *testing.T) {
			s := newSite(t, testhost.System{})
			s.host.Hide(hidden...)
			tarball, err := os.ReadFile(s.request.Kexec)
			testenv.Must(t, err)
			const token = `se"cr\et $(x)[1]`
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				asked := r.URL.Path == "/my installer" && r.URL.Query().Get("token") == token
				if !asked || !strings.HasPrefix(r.UserAgent(), downloader) {
					http.NotFound(w, r)
					return
				}
				_, _ = w.Write(tarball)
			}))
			defer server.Close()

			s.request.Kexec = server.URL + "/gone?token=" + token
			failure := s.mustFail("download")

			s.request.Kexec = " " + server.URL + "/my installer?version=1&token=" + token + "\r\n"
			s.request.KexecSHA256 = strings.Repeat("0", 64)
			s.mustRefuse(fmt.Sprintf("has the SHA-256 %x", sha256.Sum256(tarball)))
			s.wantStock()

			s.request.KexecSHA256 = fmt.Sprintf("%X  installer.tar.gz\r\n", sha256.Sum256(tarball))
			s.mustInstall()
			if strings.Contains(s.log+failure.Error(), "token") {
				t.Errorf("the URL's query shows in the log or in: %v", failure)
			}
		})
	}
}
