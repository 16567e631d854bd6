// Package guest runs the sandbox's default guests: a real OpenSSH server and a real Nix store in user, mount, PID,
// UTS and IPC namespaces of their own. A guest shares this machine's network and reads its programs, and can change
// neither.
//
// Start writes the guest's root folder, and runs this program again in new namespaces. There the package's init
// function makes the mounts and executes files/boot.sh, which activates the guest's system and starts sshd.
package guest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// Config describes a guest.
type Config struct {
	// Dir holds the guest's disk. Starting on a used one keeps its store, users and host keys.
	Dir  string
	Name string
	// Address is the loopback address that sshd listens on, at Port.
	Address string
	Port    int
	// Network, if set, lets the guest use private addresses.
	Network Network
	// AuthorizedKeys may log in as root and as User.
	AuthorizedKeys []string
	// User is the image's login beside root, with sudo. Where only one user ID
	// can be mapped, or sudo is missing, it is another name for root.
	User string
	// NixOS makes a new disk call itself NixOS rather than Ubuntu.
	NixOS bool
	// NewInstance, if set, has Start treat the disk as cloud-init would.
	NewInstance *Instance
	// NixBin is the folder of the guest's Nix. The default is the one on PATH.
	NixBin string
}

// A Guest runs until Stop or until this process ends. It boots again when it reboots itself.
type Guest struct {
	config Config
	tools  tools

	mu      sync.Mutex
	current *boot // nil once stopped
}

// boot is one run of the guest's first process.
type boot struct {
	process *os.Process
	ended   chan struct{}
}

// Start boots a guest and returns once its sshd listens.
func Start(ctx context.Context, config Config) (*Guest, error) {
	found, err := findTools(ctx, config.NixBin)
	if err != nil {
		return nil, err
	}
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	g := &Guest{config: config, tools: found}
	if err := g.writeDisk(); err != nil {
		return nil, fmt.Errorf("making the disk of guest %s: %w", config.Name, err)
	}
	if config.NewInstance != nil {
		if err := g.startInstance(*config.NewInstance); err != nil {
			return nil, fmt.Errorf("giving guest %s its keys: %w", config.Name, err)
		}
	}
	if err := g.Restart(ctx); err != nil {
		return nil, err
	}
	return g, nil
}

// Restart cuts the guest's power and boots it again.
func (g *Guest) Restart(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return errors.Join(g.powerOff(), g.powerOn(ctx))
}

// Stop ends every process of the guest and keeps its disk.
func (g *Guest) Stop() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.powerOff()
}

// Path returns where a file of the guest lies on this machine.
func (g *Guest) Path(name string) string { return filepath.Join(g.config.Dir, rootFolder, name) }

func (g *Guest) environment() []string {
	return []string{"PATH=" + g.tools.path(), "HOME=/root", "USER=root"}
}

func (g *Guest) powerOff() error {
	running := g.current
	if running == nil {
		return nil
	}
	g.current = nil
	// The kernel ends all of a PID namespace with its first process.
	if err := running.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-running.ended
	return nil
}

func (g *Guest) powerOn(ctx context.Context) error {
	if err := g.prepareBoot(); err != nil {
		return err
	}
	cmd, err := firstProcess(g.layout())
	if err != nil {
		return err
	}
	log, err := openLog(g.config.Dir)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Env = g.environment()
	cmd.Stderr = log
	// The boot script powers off when this pipe closes, so a guest never outlives us.
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := g.start(cmd); err != nil {
		return fmt.Errorf("%w: %w", errNoNamespaces, err)
	}

	running := &boot{process: cmd.Process, ended: make(chan struct{})}
	g.current = running
	ready := make(chan bool, 1)
	go func() {
		line, _ := bufio.NewReader(stdout).ReadString('\n') // any failure is "not ready"
		ready <- line == "ready\n"
		_ = cmd.Wait() // however it ended, the guest is off
		close(running.ended)
		g.rebootAfter(running)
	}()

	select {
	case ok := <-ready:
		if ok {
			return nil
		}
		err = fmt.Errorf("guest %s did not boot:\n%s", g.config.Name, g.Log())
	case <-ctx.Done():
		err = ctx.Err()
	}
	return errors.Join(err, g.powerOff())
}

func (g *Guest) start(cmd *exec.Cmd) error {
	if g.config.Network != nil {
		started, err := redirectSocketCalls(cmd, g.config)
		if err != nil {
			return err
		}
		defer started()
	}
	return cmd.Start()
}

// rebootAfter boots the guest again if it ended by itself.
func (g *Guest) rebootAfter(ended *boot) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.current == ended {
		g.current = nil
		_ = g.powerOn(context.Background()) // like a real machine it stays down, with the cause in Log
	}
}
