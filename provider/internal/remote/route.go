package remote

import (
	"cmp"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	defaultConnectTimeout = 15 * time.Second
	// proxyConnectTimeout is longer, since a ProxyCommand may first have to fetch a token or open a tunnel.
	proxyConnectTimeout = time.Minute
	maxJumpDepth        = 8
)

// jumpOptions are the options that describe the deployer rather than the
// target, and so also hold for jump hosts.
var jumpOptions = []string{
	"certificatefile", "connecttimeout", "globalknownhostsfile", "identityagent",
	"identityfile", "stricthostkeychecking", "userknownhostsfile",
}

// A hop is one SSH server on the way to a host, the host itself being the last.
type hop struct {
	// alias is the name as the user wrote it, and name what ssh_config makes of it.
	alias, name string
	user        string
	port        int
	jump        bool
	// proxyCommand still holds its % tokens. Only the first hop of a route has one.
	proxyCommand string
	settings     options
	// configSkipped names an ssh_config that went unread because OpenSSH is not installed.
	configSkipped string
}

// route resolves a Config into its hops, nearest first.
func route(ctx context.Context, config Config) ([]hop, error) {
	address, err := ParseAddress(config.Host)
	if err != nil {
		return nil, err
	}
	address.User = cmp.Or(config.User, address.User)
	address.Port = cmp.Or(config.Port, address.Port)
	given, err := parseOptions(config.Options)
	if err != nil {
		return nil, err
	}
	if config.JumpHost != "" {
		if _, err := ParseJumpHosts(config.JumpHost); err != nil {
			return nil, err
		}
		given = append(options{{"proxyjump", strings.Join(strings.Fields(config.JumpHost), "")}}, given...)
	}
	hops, err := routeTo(ctx, address, config.ConfigFile, given, 0)
	if err != nil {
		return nil, err
	}
	hops[0].proxyCommand = hops[0].settings.first("proxycommand")
	return hops, nil
}

func routeTo(ctx context.Context, address Address, configFile string, given options, depth int) ([]hop, error) {
	if depth > maxJumpDepth {
		return nil, errors.New("the ProxyJump settings form a loop: give the jump host itself ProxyJump none")
	}
	last, err := resolveHop(ctx, address, configFile, given, depth > 0)
	if err != nil {
		return nil, err
	}
	chain, err := ParseJumpHosts(last.expand(cmp.Or(last.settings.first("proxyjump"), "none")))
	if err != nil {
		return nil, err
	}
	var hops []hop
	for i, jump := range chain {
		inherited := given.only(jumpOptions...)
		if i > 0 {
			// As with ssh, only the first host of a chain may have a route of its own.
			inherited = append(inherited, option{"proxyjump", "none"})
		}
		way, err := routeTo(ctx, jump, configFile, inherited, depth+1)
		if err != nil {
			return nil, err
		}
		hops = append(hops, way...)
	}
	return append(hops, last), nil
}

func resolveHop(ctx context.Context, address Address, configFile string, given options, jump bool) (hop, error) {
	port, err := DefaultPort()
	if err != nil {
		return hop{}, err
	}
	defaults := options{{"port", strconv.Itoa(port)}}
	if !jump {
		defaults = append(defaults, option{"user", "root"})
	}
	if address.Port != 0 {
		given = append(options{{"port", strconv.Itoa(address.Port)}}, given...)
	}
	if address.User != "" {
		if err := CheckUser(address.User); err != nil {
			return hop{}, err
		}
		given = append(options{{"user", address.User}}, given...)
	}
	h := hop{alias: address.Name, jump: jump}
	if h.settings, h.configSkipped, err = settingsFor(ctx, address.Name, configFile, given, defaults); err != nil {
		return hop{}, err
	}
	h.name = strings.Trim(h.settings.first("hostname"), "[]")
	h.user = h.settings.first("user")
	h.port, err = parsePort(h.settings.first("port"))
	return h, err
}

func (h hop) address() string { return net.JoinHostPort(h.name, strconv.Itoa(h.port)) }

// connectTimeout bounds connecting and the key exchange.
func (h hop) connectTimeout() time.Duration {
	if h.proxyCommand != "" {
		return h.settings.seconds("connecttimeout", proxyConnectTimeout)
	}
	return h.settings.seconds("connecttimeout", defaultConnectTimeout)
}

// controlSocket returns the socket of the user's ControlMaster for this hop, or "" if none exists.
func (h hop) controlSocket() string {
	if path := h.settings.first("controlpath"); path != "" && exists(expandedFile(path)) {
		return expandedFile(path)
	}
	return ""
}

// expand replaces the % tokens of ssh_config that ssh -G leaves in place. more holds further tokens and their values.
func (h hop) expand(text string, more ...string) string {
	local, _ := os.Hostname()
	short, _, _ := strings.Cut(local, ".")
	port := strconv.Itoa(h.port)
	jump := h.settings.first("proxyjump")
	hash := fmt.Sprintf("%x", sha1.Sum([]byte(local+h.name+port+h.user+jump)))
	return strings.NewReplacer(append(more,
		"%%", "%", "%h", h.name, "%n", h.alias, "%p", port, "%r", h.user, "%j", jump, "%C", hash,
		"%k", cmp.Or(h.settings.first("hostkeyalias"), h.alias),
		"%d", home(), "%u", localUser(), "%i", strconv.Itoa(os.Getuid()), "%l", local, "%L", short,
	)...).Replace(text)
}

var variablePattern = regexp.MustCompile(`\$\{\w+\}`)

// expandVariables replaces each ${VARIABLE}.
func expandVariables(text string) string {
	return variablePattern.ReplaceAllStringFunc(text, os.ExpandEnv)
}

// file resolves a path of ssh_config, which may hold tokens and ${VARIABLES}.
func (h hop) file(path string) string {
	return UserFile(expandVariables(h.expand(path)))
}

// Resolve returns the account, name and port that a Config leads to, without connecting.
func Resolve(ctx context.Context, config Config) (Address, error) {
	hops, err := route(ctx, config)
	if err != nil {
		return Address{}, configError(ctx, config, err)
	}
	last := hops[len(hops)-1]
	return Address{User: last.user, Name: last.name, Port: last.port}, nil
}
