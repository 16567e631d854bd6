package main

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
)

// settings are the flags that run and serve share.
type settings struct {
	listen   string
	bootTime time.Duration
	noGuests bool
	strict   bool
	laterAPI bool
	vm       bool
	machines machine.Options
}

func (s *settings) define(flags *flag.FlagSet) {
	flags.StringVar(&s.listen, "listen", "127.0.0.1:0", "")
	flags.DurationVar(&s.bootTime, "boot-time", 2*time.Second, "")
	flags.BoolVar(&s.noGuests, "no-guests", false, "")
	flags.BoolVar(&s.strict, "strict", false, "")
	flags.BoolVar(&s.laterAPI, "later-api", false, "")
	flags.BoolVar(&s.vm, "vm", false, "")
	flags.Func("image", "", s.addImage)
	flags.BoolVar(&s.machines.Egress, "egress", false, "")
	flags.Func("port", "", s.addPort)
	flags.Func("client-address", "", s.setClientAddress)
}

// addImage reads SLUG=FILE or URL=FILE. A slug has no "=", so its file may. A URL's query may, so its file must not.
func (s *settings) addImage(text string) error {
	split := strings.Index(text, "=")
	if split >= 0 && strings.Contains(text[:split], "://") {
		split = strings.LastIndex(text, "=")
	}
	name, file := strings.TrimSpace(text[:max(split, 0)]), strings.TrimSpace(text[split+1:])
	if name == "" || file == "" {
		return errors.New("write SLUG=FILE or URL=FILE, such as ubuntu-24-04-x64=noble.img")
	}
	if !strings.Contains(name, "://") {
		name = strings.ToLower(name)
	}
	// A shell leaves a tilde alone in the middle of a word.
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		home, err := os.UserHomeDir()
		if err != nil {
			return err
		}
		file = filepath.Join(home, rest)
	}
	if earlier, given := s.machines.Images[name]; given && earlier != file {
		return fmt.Errorf("%s already stands for %s", earlier, name)
	}
	if s.machines.Images == nil {
		s.machines.Images = map[string]string{}
	}
	s.machines.Images[name] = file
	return nil
}

func (s *settings) addPort(text string) error {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return errors.New("a port is a number from 1 to 65535")
	}
	s.machines.Ports = append(s.machines.Ports, uint16(port))
	return nil
}

func (s *settings) setClientAddress(text string) error {
	address, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || !address.Is4() {
		return errors.New("write an IPv4 address, such as 198.51.100.7")
	}
	s.machines.ClientAddress = address
	return nil
}

// check refuses flags that do not go together.
func (s *settings) check() error {
	m := s.machines
	forMachines := []bool{len(m.Images) > 0, m.Egress, len(m.Ports) > 0, m.ClientAddress.IsValid()}
	switch {
	case s.bootTime < 0:
		return usageError("--boot-time must not be negative")
	case s.vm && s.noGuests:
		return usageError("--vm and --no-guests exclude each other")
	case s.vm && len(m.Images) == 0:
		return usageError("--vm needs an image to boot, as in --image ubuntu-24-04-x64=noble.img")
	case !s.vm && slices.Contains(forMachines, true):
		return usageError("--image, --egress, --port and --client-address need --vm")
	}
	return nil
}

func loopbackAddress(text string) (netip.AddrPort, error) {
	numeric := text
	if port, ok := strings.CutPrefix(strings.ToLower(text), "localhost:"); ok {
		numeric = "127.0.0.1:" + port
	}
	address, err := netip.ParseAddrPort(numeric)
	if err != nil || !address.Addr().IsLoopback() {
		return address, usageError("--listen %q: the sandbox accepts any key, "+
			"so it needs a loopback address and a port, such as 127.0.0.1:8080", text)
	}
	return address, nil
}
