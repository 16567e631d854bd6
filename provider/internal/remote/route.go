package remote

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	defaultConnectTimeout = 15 * time.Second
	maxJumpDepth          = 8
)

// jumpOptions are the options that describe the deployer rather than the
// target, and so also hold for jump hosts.
var jumpOptions = []string{
	"certificatefile", "connecttimeout", "globalknownhostsfile", "identityagent",
	"identityfile", "stricthostkeychecking", "userknownhostsfile",
}

// A hop is one SSH server on the way to a host, the host itself being the last.
type hop struct {
	alias, name, user string
	port              int
	jump              bool
	settings          options
	configSkipped     string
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
	return routeTo(ctx, address, config.ConfigFile, given, 0)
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
	h.name, h.user = strings.Trim(h.settings.first("hostname"), "[]"), h.settings.first("user")
	h.port, err = parsePort(h.settings.first("port"))
	return h, err
}

func (h hop) address() string { return net.JoinHostPort(h.name, strconv.Itoa(h.port)) }

// seconds reads a duration that ssh -G prints in seconds; zero and "none" give the fallback.
func (h hop) seconds(name string, fallback time.Duration) time.Duration {
	if n, err := strconv.ParseInt(h.settings.first(name), 10, 32); err == nil && n > 0 {
		return time.Duration(n) * time.Second
	}
	return fallback
}

func (h hop) connectTimeout() time.Duration {
	return h.seconds("connecttimeout", defaultConnectTimeout)
}

// expand replaces the % tokens of ssh_config that ssh -G leaves in place.
func (h hop) expand(text string) string {
	local, _ := os.Hostname()
	short, _, _ := strings.Cut(local, ".")
	return strings.NewReplacer(
		"%%", "%", "%h", h.name, "%n", h.alias, "%p", strconv.Itoa(h.port), "%r", h.user,
		"%k", cmp.Or(h.settings.first("hostkeyalias"), h.alias),
		"%d", home(), "%u", localUser(), "%i", strconv.Itoa(os.Getuid()), "%l", local, "%L", short,
	).Replace(text)
}

var variablePattern = regexp.MustCompile(`\$\{\w+\}`)

// file resolves a path of ssh_config, which may hold tokens and ${VARIABLES}.
func (h hop) file(path string) string {
	return UserFile(variablePattern.ReplaceAllStringFunc(h.expand(path), os.ExpandEnv))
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
