package testenv

import "os"

// startEnv is the environment before any test moved HOME, and Go's caches with it.
var startEnv = os.Environ()

// NixConfig is a NIX_CONFIG that keeps Nix off the network and lets it build in a private store.
const NixConfig = `substituters =
flake-registry =
build-users-group =
sandbox-paths =
`

// Isolate keeps the test process and its children away from the network, the user's terminal, the
// user's SSH agent and the user's Fluence account. Call it from TestMain.
func Isolate() {
	// The terraform and tofu of `nix develop` carry a built provider, and would ignore the one under test.
	if plain := os.Getenv("CLOUDLESS_PLAIN_CLIS"); plain != "" {
		Setenv("PATH", plain+":"+os.Getenv("PATH"))
	}
	for name, value := range map[string]string{
		"CHECKPOINT_DISABLE": "1",
		"CLOUDLESS_PROGRESS": "off",
		"NIX_CONFIG":         NixConfig,
		"NIX_PATH":           "",
	} {
		Setenv(name, value)
	}
	unset := []string{"SSH_AUTH_SOCK", "CLOUDLESS_SSH_PORT", "TF_PLUGIN_CACHE_DIR", "TF_CLI_ARGS"}
	if !Live() {
		// A test that forgets its sandbox gets a refused connection, never the real service.
		Setenv("FLUENCE_ENDPOINT", "http://127.0.0.1:1")
		unset = append(unset, "FLUENCE_API_KEY")
	}
	for _, name := range unset {
		if err := os.Unsetenv(name); err != nil {
			panic(err)
		}
	}
}

// Live reports whether the user asked for the acceptance tests, which rent real resources.
func Live() bool {
	return os.Getenv("TF_ACC") == "1" && os.Getenv("FLUENCE_API_KEY") != ""
}

// Setenv sets a variable for the whole test process, where no testing.TB exists yet.
func Setenv(name, value string) {
	if err := os.Setenv(name, value); err != nil {
		panic(err)
	}
}
