package nixos

import (
	"context"
	"crypto/sha256"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

// storedPrivate is private state with one key.
type storedPrivate struct{ text []byte }

func (s *storedPrivate) GetKey(context.Context, string) ([]byte, diag.Diagnostics) {
	return s.text, nil
}

func (s *storedPrivate) SetKey(_ context.Context, _ string, text []byte) diag.Diagnostics {
	s.text = text
	return nil
}

func TestPrivateStateOpensUnlessALaterReleaseWroteIt(t *testing.T) {
	for text, want := range map[string]string{
		`{"identity":"a","seals":{"/a":{"salt":"s","key":"AA=="}}}`: "a",
		`{"version":1,"identity":"a","later":true}`:                 "a",
		`{"identity":`:                 "",
		``:                             "",
		`{"version":2,"identity":[1]}`: "error",
	} {
		var diags diag.Diagnostics
		got := loadPrivate(t.Context(), &storedPrivate{[]byte(text)}, &diags).Identity
		if diags.HasError() {
			got = "error"
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestOneFingerprintAnswersForAllFilesAndEachHasItsOwn(t *testing.T) {
	digest := func(text string) deploy.Digest { return sha256.Sum256([]byte(text)) }
	sent := digests{"/a": digest("a"), "/b": digest("b")}
	var files []managedFile
	for path := range sent {
		files = append(files, managedFile{
			File:   deploy.File{Path: path},
			secret: secretModel{SourceFile: types.StringValue("source")},
		})
	}
	var recorded deploymentPrivate
	recorded.recordSent(files, sent, deploymentPrivate{})
	store := &storedPrivate{}
	recorded.save(t.Context(), store)
	if strings.Contains(string(store.text), "others") {
		t.Errorf("an empty group is stored: %s", store.text)
	}
	private := loadPrivate(t.Context(), store, &diag.Diagnostics{})

	wrong := digests{"/a": digest("b"), "/b": digest("a")}
	for name, wasSent := range map[string]func(string, deploy.Digest) bool{
		"by the group alone":      deploymentPrivate{}.sentMatcher(private.SourcesFingerprint, wrong, sent),
		"after a wrong guess":     private.sentMatcher(private.SourcesFingerprint, wrong),
		"in state without groups": private.sentMatcher(fingerprint{}, sent),
	} {
		if !wasSent("/a", digest("a")) || wasSent("/a", digest("b")) || wasSent("/c", digest("a")) {
			t.Errorf("%s: the matcher is wrong", name)
		}
	}
}
