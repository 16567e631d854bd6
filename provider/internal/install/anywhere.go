package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess"
)

// ErrNoAnywhere says that the deployer lacks nixos-anywhere.
var ErrNoAnywhere = errors.New("nixos-anywhere is not on PATH")

// FindAnywhere returns the path of nixos-anywhere, or ErrNoAnywhere.
func (r Request) FindAnywhere() (string, error) {
	path, err := exec.LookPath(cmp.Or(r.Program, "nixos-anywhere"))
	if err != nil {
		return "", ErrNoAnywhere
	}
	return path, nil
}

// CheckKexec refuses a URL that the host could not download. Anything else is taken for a file, which need not exist yet.
func CheckKexec(source string) error {
	if !strings.Contains(source, "://") {
		return nil
	}
	if u, err := url.Parse(source); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("it is neither an HTTP(S) URL nor the path of a file")
	}
	// Bash undoes the quoting of & where nixos-anywhere puts the URL into its script.
	if strings.Contains(source, "&") {
		return errors.New("nixos-anywhere cannot pass on a URL with & in it: download the tarball and give its path")
	}
	return nil
}

// A call is one run of nixos-anywhere.
type call struct {
	Payload
	program, kexec string
	// phases is empty for all of them.
	phases   string
	rootKeys []string
}

func (r Request) newCall(payload Payload) (call, error) {
	kexec := r.Kexec
	program, err := r.FindAnywhere()
	if err != nil {
		return call{}, err
	}
	if err = CheckKexec(kexec); err == nil && kexec != "" && !strings.Contains(kexec, "://") {
		// nixos-anywhere would take a missing file for a URL.
		kexec = remote.UserFile(kexec)
		_, err = os.Stat(kexec)
	}
	if err != nil {
		return call{}, &PayloadError{"kexec", err}
	}
	return call{Payload: payload, program: program, kexec: kexec}, nil
}

func (c call) arguments(forward *remote.Forward, user, extraFiles string) []string {
	port := strconv.Itoa(forward.Port)
	args := []string{
		"--store-paths", string(c.diskScript), string(c.system),
		// The paths are built. Left to itself it would probe for a builder of their platform.
		"--build-on", "local",
		"--extra-files", extraFiles, "--copy-host-keys",
		"-i", forward.KeyFile, "--ssh-port", port, "--post-kexec-ssh-port", port,
	}
	for _, option := range forward.Options() {
		args = append(args, "--ssh-option", option)
	}
	if c.kexec != "" {
		args = append(args, "--kexec", c.kexec)
	}
	if c.phases != "" {
		args = append(args, "--phases", c.phases)
	}
	return append(args, "--target-host", user+"@"+remote.ForwardHost)
}

// writeExtraFiles makes the tree that lands on the new disk, modes and all.
func (c call) writeExtraFiles(dir string) error {
	ssh := filepath.Join(dir, "root", ".ssh")
	return errors.Join(
		os.Chmod(dir, 0o755),
		os.MkdirAll(ssh, 0o700),
		os.WriteFile(filepath.Join(ssh, "authorized_keys"), []byte(strings.Join(c.rootKeys, "\n")+"\n"), 0o600),
	)
}

func (j *job) runAnywhere(ctx context.Context, from *host, c call) error {
	extraFiles, err := os.MkdirTemp("", "cloudless-install-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(extraFiles)
	if err := c.writeExtraFiles(extraFiles); err != nil {
		return err
	}

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	g := &gate{logins: j.logins, stop: stop, logf: j.logf, boot: from.boot}
	forward, err := remote.NewForward(running, g.dial)
	if err != nil {
		return err
	}
	defer forward.Close()

	user := "root"
	if from.phase == stock {
		user = from.conn.User()
	}
	err = subprocess.Command{Program: c.program, Args: c.arguments(forward, user, extraFiles), Env: j.Store.Env, Log: j.Log}.Run(running)
	switch {
	case err == nil || ctx.Err() == nil && g.sawInstalled():
		// A reboot that an interrupted apply had set off can also cut this run short.
		return nil
	case running.Err() == nil && forward.Err() != nil:
		return fmt.Errorf("%w\n\n%w", err, forward.Err())
	}
	return err
}
