package remote

import (
	"fmt"
	"slices"
	"strings"
)

// Every option of ssh_config(5) is in one of the three lists below: obeyed, ignored or unsupported.

// obeyedOptions have the effect that they have in ssh, with the exceptions in docs/guides/ssh.md.
var obeyedOptions = []string{
	// ssh -G applies these while it reads the files.
	"CanonicalDomains", "CanonicalizeFallbackLocal", "CanonicalizeHostname", "CanonicalizeMaxDots",
	"CanonicalizePermittedCNAMEs", "Host", "IgnoreUnknown", "Include", "Match", "RefuseConnection", "Tag",
	// The route.
	"AddressFamily", "BindAddress", "BindInterface", "HostName", "Port", "ProxyCommand", "ProxyJump",
	"ProxyUseFdpass", "User",
	// Deadlines.
	"ConnectTimeout", "ServerAliveCountMax", "ServerAliveInterval",
	// Algorithms.
	"Ciphers", "HostKeyAlgorithms", "KexAlgorithms", "MACs",
	// Host keys.
	"CASignatureAlgorithms", "CheckHostIP", "GlobalKnownHostsFile", "HostKeyAlias", "KnownHostsCommand",
	"NoHostAuthenticationForLocalhost", "RequiredRSASize", "RevokedHostKeys", "StrictHostKeyChecking",
	"UserKnownHostsFile",
	// The user's keys.
	"CertificateFile", "IdentitiesOnly", "IdentityAgent", "IdentityFile", "PubkeyAcceptedAlgorithms",
}

// ignoredOptions decide neither whether a host is trusted nor whether a login without a prompt succeeds.
var ignoredOptions = []string{
	// These choose among the ways to log in. We never prompt, and have little but keys to offer.
	"BatchMode", "KbdInteractiveAuthentication", "KbdInteractiveDevices", "NumberOfPasswordPrompts",
	"PasswordAuthentication", "PreferredAuthentications", "PubkeyAuthentication",
	// These adjust an unsupported option.
	"ControlMaster", "ControlPersist", "EnableSSHKeysign", "GSSAPIClientIdentity", "GSSAPIDelegateCredentials",
	"GSSAPIKexAlgorithms", "GSSAPIRenewalForcesRekey", "GSSAPIServerIdentity", "GSSAPITrustDNS",
	"HostbasedAcceptedAlgorithms",
	// We write to none of the user's files, and add nothing to the agent.
	"AddKeysToAgent", "HashKnownHosts", "UpdateHostKeys",
	// We forward nothing.
	"ClearAllForwardings", "DynamicForward", "ExitOnForwardFailure", "ForwardX11", "ForwardX11Timeout",
	"ForwardX11Trusted", "GatewayPorts", "LocalForward", "PermitRemoteOpen", "RemoteForward", "StreamLocalBindMask",
	"StreamLocalBindUnlink", "Tunnel", "TunnelDevice", "XAuthLocation",
	// These shape the user's own sessions, while ours run our scripts.
	"ChannelTimeout", "EnableEscapeCommandline", "EscapeChar", "ForkAfterAuthentication", "LocalCommand",
	"ObscureKeystrokeTiming", "PermitLocalCommand", "RemoteCommand", "SendEnv", "SessionType", "SetEnv", "StdinNull",
	// We compress, retry and keep connections alive in our own way.
	"Compression", "ConnectionAttempts", "IPQoS", "RekeyLimit", "TCPKeepAlive", "VersionAddendum",
	// These concern what ssh prints.
	"FingerprintHash", "LogLevel", "LogVerbose", "SyslogFacility", "VisualHostKey", "WarnWeakCrypto",
}

// A situation is a failure that an unsupported option might have prevented. Besides
// the constants, the name of a login method stands for a refusal by a server that takes it.
type situation string

const (
	atLogin   situation = "refused login"
	atHostKey situation = "refused host key"
	atSudo    situation = "refused sudo"
)

// An unsupportedOption lets ssh do what we cannot. It is harmless until its situation arises, and is then named.
type unsupportedOption struct {
	name string
	when situation
	// note completes a sentence that starts with the name.
	note string
}

var unsupportedOptions = []unsupportedOption{
	{"ControlPath", atLogin, "leads ssh to a connection that is open already, but a deploy needs logins of its own"},
	{"PKCS11Provider", atLogin, "is not supported: load its keys into ssh-agent with ssh-add -s"},
	{"SecurityKeyProvider", "publickey", "is not supported: load its keys into ssh-agent with ssh-add -S"},
	{"UseKeychain", "publickey", "is not supported: run ssh-add --apple-load-keychain"},
	{"GSSAPIAuthentication", "gssapi-with-mic", "is not supported"},
	{"GSSAPIKeyExchange", "gssapi-keyex", "is not supported"},
	{"HostbasedAuthentication", "hostbased", "is not supported"},
	{"VerifyHostKeyDNS", atHostKey, "is not supported, so SSHFP records do not count"},
	{"ForwardAgent", atSudo, "is not supported, so sudo cannot ask your agent"},
	{"RequestTTY", atSudo, "is not supported, so sudo must not require a terminal"},
}

// unsupported names the options that are in use for this hop and might have prevented a failure.
func (h hop) unsupported(failure situation) (notes []string) {
	for _, option := range unsupportedOptions {
		if option.when == failure && h.uses(strings.ToLower(option.name)) {
			notes = append(notes, option.name+" "+option.note)
		}
	}
	return notes
}

func (h hop) uses(option string) bool {
	if option == "controlpath" {
		return h.controlSocket() != ""
	}
	off := []string{"", "no", "false", "auto", "internal"}
	return !slices.Contains(off, strings.ToLower(h.settings.first(option)))
}

// unknownOptions names the options in use that are in none of the lists, as those of a later OpenSSH may be.
func (h hop) unknownOptions() (notes []string) {
	var unknown []string
	for _, option := range h.settings {
		if !knownOption(option.name) && h.uses(option.name) {
			unknown = append(unknown, option.name)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	return []string{fmt.Sprint("options that the provider does not know: ", strings.Join(unknown, ", "))}
}

func knownOption(name string) bool {
	same := func(known string) bool { return strings.EqualFold(known, name) }
	return slices.ContainsFunc(obeyedOptions, same) || slices.ContainsFunc(ignoredOptions, same) ||
		slices.ContainsFunc(unsupportedOptions, func(option unsupportedOption) bool { return same(option.name) })
}
