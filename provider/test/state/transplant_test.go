package state_test

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

type resource struct {
	Mode, Type, Name string
	Instances        []struct {
		Attributes map[string]any
		Private    []byte
	}
}

func parse(t *testing.T, state string) map[string]resource {
	t.Helper()
	var parsed struct{ Resources []resource }
	testenv.Must(t, json.Unmarshal([]byte(state), &parsed))
	byAddress := map[string]resource{}
	for _, r := range parsed.Resources {
		byAddress[r.Mode+"."+r.Type+"."+r.Name] = r
	}
	return byAddress
}

// randomValue matches what each run of the sandbox makes anew: IDs, public addresses and host keys.
var randomValue = regexp.MustCompile(`^([0-9a-f-]{36}|127\.[0-9.]+|ssh-ed25519 \S+)$`)

// transplant returns the recorded state with the IDs, addresses and host keys of
// the fresh one. Its shape, its versions and every other value stay as recorded.
func transplant(t *testing.T, recorded, fresh string) string {
	t.Helper()
	var pairs []string
	was, is := parse(t, recorded), parse(t, fresh)
	for address, r := range was {
		pairs = appendPairs(pairs, r.Instances[0].Attributes, is[address].Instances[0].Attributes)
	}
	replacer := strings.NewReplacer(pairs...)

	state, encode := replacer.Replace(recorded), base64.StdEncoding.EncodeToString
	for _, r := range was {
		if private := r.Instances[0].Private; len(private) > 0 {
			state = strings.ReplaceAll(state, encode(private), encode(transplantPrivate(t, private, replacer)))
		}
	}
	return state
}

// transplantPrivate handles the framework's private state, a map of encoded values.
func transplantPrivate(t *testing.T, private []byte, replacer *strings.Replacer) []byte {
	t.Helper()
	var values map[string][]byte
	testenv.Must(t, json.Unmarshal(private, &values))
	for key, value := range values {
		values[key] = []byte(replacer.Replace(string(value)))
	}
	private, err := json.Marshal(values)
	testenv.Must(t, err)
	return private
}

// appendPairs adds each random value in was, and the one in its place in is.
func appendPairs(pairs []string, was, is any) []string {
	switch old := was.(type) {
	case string:
		if now, ok := is.(string); ok && randomValue.MatchString(old) {
			pairs = append(pairs, old+`"`, now+`"`, old+":", now+":")
		}
	case map[string]any:
		now, _ := is.(map[string]any)
		for key, value := range old {
			pairs = appendPairs(pairs, value, now[key])
		}
	case []any:
		now, _ := is.([]any)
		for i, value := range old[:min(len(old), len(now))] {
			// Lists of IDs have no fixed order, and each of those IDs stands elsewhere too.
			if _, isBlock := value.(map[string]any); isBlock {
				pairs = appendPairs(pairs, value, now[i])
			}
		}
	}
	return pairs
}
