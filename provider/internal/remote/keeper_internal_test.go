package remote

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestKeeperOffersALoginOnlyWhileItsHostAnswers(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	relay := testhost.NewRelay(t, host.Endpoint(), testhost.Link{})
	conn, err := Dial(t.Context(), Config{
		Host: relay.Endpoint(), PrivateKeyFile: host.Key.File, ConfigFile: "none",
		Options: []string{"ConnectTimeout=120", "ServerAliveInterval=600"},
	})
	testenv.Must(t, err)
	defer conn.Close()
	// The relay passes nothing on to the host while this runs.
	pause, resume := context.WithCancel(t.Context())
	defer resume()
	relay.After(1, func() { <-pause.Done() })

	k := &keeperServer{waiting: map[[sha256.Size]byte]*keptLogin{}}
	var digest [sha256.Size]byte
	go k.keep(digest, conn)
	testhost.Eventually(t, "an answer is overdue", func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return k.waiting[digest] != nil && k.waiting[digest].silent.Load()
	})
	if k.take(digest) != nil {
		t.Fatal("the keeper offers a connection whose host is silent")
	}
	resume()
	testhost.Eventually(t, "the keeper offers it again", func() bool { return k.take(digest) == conn })
}

func TestKeeperIsTrustedOnlyInAPrivateFolder(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	testenv.WriteFile(t, filepath.Join(folder, keeperKeyFile), strings.Repeat("k", ed25519.SeedSize))
	link := filepath.Join(t.TempDir(), "link")
	testenv.Must(t, os.Symlink(folder, link))

	testenv.Must(t, os.Chmod(folder, 0o700))
	_, err := readKeeperKey(folder)
	testenv.Must(t, err)
	if _, err := readKeeperKey(link); err == nil {
		t.Error("a link to a folder is trusted")
	}
	testenv.Must(t, os.Chmod(folder, 0o750))
	if _, err := readKeeperKey(folder); err == nil {
		t.Error("a folder that others can enter is trusted")
	}
}
