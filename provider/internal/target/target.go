// Package target decides how a host is reached, for everything that logs in to one.
//
// A Target holds what the user wrote and what earlier runs learnt. Config merges that into the settings of one
// connection, which fixes the order of precedence and the host keys that are trusted. Routes adds the settings that
// may work while a deployment changes the port or the user. SameMachine says whether what was learnt about a host,
// such as its key, still applies.
package target

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Settings are one ssh argument: a resource's or the provider's. A zero field is unset.
// The fields mean what they do in remote.Config.
type Settings struct {
	User           string
	Port           int
	PrivateKeyFile string
	PrivateKey     []byte
	HostKey        string
	JumpHost       string
	JumpHostKey    string
	ConfigFile     string
	Options        []string
}

// A Target is a host and what is known about reaching it.
type Target struct {
	// Host is [user@]name[:port], an address or an ssh_config alias.
	Host string
	// InstanceID is the cloud's name for the machine, if it has one.
	InstanceID string
	// SSH wins over what Host says, which wins over Defaults. What none of them sets is left to ssh_config.
	SSH, Defaults Settings
	// PinnedKey is the key that this machine showed before. It is empty at first contact.
	PinnedKey string
}

// NamesInstance reports whether an instance ID is set. A blank one is not, as module variables often default to "".
func NamesInstance(id string) bool { return strings.TrimSpace(id) != "" }

// SameMachine reports whether a host is still the same machine after its instance ID changed from before to after.
// An ID that is set for the first time, dropped or respelt leaves it the same, so that its key stays pinned.
// So does another VM on the same boot disk.
func SameMachine(before, after string) bool {
	if !NamesInstance(before) || !NamesInstance(after) {
		return true
	}
	return strings.EqualFold(firstInstance(before), firstInstance(after))
}

// firstInstance returns the ID that a machine began with. cloudless_vm appends that of a later VM on the same disk.
func firstInstance(id string) string {
	first, _, _ := strings.Cut(id, "/relaunched-as/")
	return strings.TrimSpace(first)
}

// Config returns the settings of a connection to the host.
func (t Target) Config() remote.Config {
	own, defaults := t.SSH, t.Defaults
	config := remote.Config{
		Host:           strings.TrimSpace(t.Host),
		User:           own.User,
		Port:           own.Port,
		PrivateKeyFile: cmp.Or(own.PrivateKeyFile, defaults.PrivateKeyFile),
		PrivateKey:     own.PrivateKey,
		JumpHost:       own.JumpHost,
		JumpHostKey:    own.JumpHostKey,
		ConfigFile:     cmp.Or(own.ConfigFile, defaults.ConfigFile),
		Options:        slices.Concat(own.Options, defaults.Options),
		HostKey:        cmp.Or(own.HostKey, defaults.HostKey, t.PinnedKey),
	}
	if len(own.PrivateKey) == 0 {
		config.PrivateKey = defaults.PrivateKey
	}

	// A field of remote.Config wins over Host and Options, so a default goes there only if they are silent.
	// A malformed host is reported when it is dialled.
	address, _ := remote.ParseAddress(config.Host)
	if address.User == "" && !remote.SetsOption(own.Options, "User") {
		config.User = cmp.Or(own.User, defaults.User)
	}
	if address.Port == 0 && !remote.SetsOption(own.Options, "Port") {
		config.Port = cmp.Or(own.Port, defaults.Port)
	}
	if own.JumpHost == "" && !remote.SetsOption(own.Options, "ProxyJump", "ProxyCommand") {
		config.JumpHost = defaults.JumpHost
		config.JumpHostKey = cmp.Or(own.JumpHostKey, defaults.JumpHostKey)
	}

	// Clouds reuse addresses, so known_hosts says nothing about a machine with an ID.
	rented := NamesInstance(t.InstanceID)
	config.UseKnownHosts = !rented
	config.FirstBoot = rented && t.PinnedKey == ""
	return config
}
