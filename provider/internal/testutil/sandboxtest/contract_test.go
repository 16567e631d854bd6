package sandboxtest

import (
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// complaints records what would have failed a test.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestABreachOfTheContractFailsTheTest(t *testing.T) {
	const id = "0b0e3f3c-6d0b-4a53-9d6c-0f5f5c2f8a11"
	made, err := loadContract("testdata/contract.json")
	testenv.Must(t, err)

	for _, tc := range []struct{ name, call, body, header, want string }{
		{name: "valid query", call: "GET /v3/vpcs?ids[0]=" + id + "&ids%5B1%5D=" + id + "&perPage=200"},
		{name: "valid body", call: "POST /v3/vpcs", body: `{"name":null}`},
		{name: "missing operation", call: "GET /v3/images", want: "no such operation"},
		{name: "missing method", call: "DELETE /v3/vpcs", want: "no such operation"},
		{name: "unknown parameter", call: "GET /v3/vpcs?name=a", want: "unknown query parameter name"},
		{name: "plain array", call: "GET /v3/vpcs?ids=" + id, want: "unknown query parameter ids"},
		{name: "gap in an array", call: "GET /v3/vpcs?ids[1]=" + id, want: "unknown query parameter ids[1]"},
		{name: "bad item", call: "GET /v3/vpcs?ids[0]=x", want: "parameter ids"},
		{name: "number out of range", call: "GET /v3/vpcs?perPage=201", want: "parameter perPage"},
		{name: "bad path", call: "GET /v3/vms/x", want: "parameter vm_id"},
		{
			name: "rejected header", call: "POST /v3/vpcs", body: `{}`,
			header: "Idempotency-Key: k", want: "is rejected with 400",
		},
		{name: "missing header", call: "POST /v3/vms", want: "Idempotency-Key: is required"},
		{name: "no credential", call: "GET /v3/vpcs", header: "X-API-KEY: ", want: "no credential"},
		{name: "unknown field", call: "POST /v3/vpcs", body: `{"nom":"a"}`, want: "request's body"},
		{name: "missing body", call: "POST /v3/vpcs", want: "request's body"},
		{name: "unwanted body", call: "GET /v3/vpcs", body: `{}`, want: "must have no body"},
		{
			name: "wrong content type", call: "POST /v3/vpcs", body: `{}`,
			header: "Content-Type: text/plain", want: "content type",
		},
		{name: "undeclared status", call: "GET /v3/vms/" + id, want: "undeclared status 404"},
		{name: "bad reply", call: "GET /v3/account", want: "reply's body"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := &complaints{TB: t}
			c := New(got, Options{})
			c.contract = made
			method, path, _ := strings.Cut(tc.call, " ")
			var header []string
			if tc.header != "" {
				header = []string{tc.header}
			}
			c.intercept(httptest.NewRecorder(), newRequest(method, path, tc.body, header))
			if (tc.want == "") != (got.text == "") || !strings.Contains(got.text, tc.want) {
				t.Errorf("complaint %q, want %q", got.text, tc.want)
			}
		})
	}
}

func TestAFileThatIsNoContractIsNamed(t *testing.T) {
	dir := t.TempDir()
	page := testenv.WriteFile(t, filepath.Join(dir, "page.html"), "<html>")
	for _, path := range []string{filepath.Join(dir, "missing.yaml"), page} {
		if _, err := loadContract(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: %v", path, err)
		}
	}
}
