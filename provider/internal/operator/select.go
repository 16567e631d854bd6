package operator

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/spf13/cobra"
	"github.com/zclconf/go-cty/cty"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const (
	allFlag   = "all"
	groupFlag = "group"
)

var errNoHosts = errors.New("the state has no " + deploymentType +
	". Apply first, or check the folder and the workspace")

// takesHost prepares a command whose one argument before any -- is a HOST, which selectHost then reads.
func takesHost(cmd *cobra.Command) *cobra.Command {
	addAccessFlags(cmd)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, typed, hostCompletions)
	}
	return cmd
}

// takesHosts prepares a command whose arguments before any -- are HOSTS, which selectHosts then reads.
func takesHosts(cmd *cobra.Command) *cobra.Command {
	addAccessFlags(cmd)
	cmd.Flags().Bool(allFlag, false, "take every host")
	cmd.Flags().StringArray(groupFlag, nil, "take the hosts of the rollout group with this `NAME`")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return complete(cmd, typed, func(hosts []*host) []string {
			return append(hostCompletions(hosts), groupCompletions(hosts)...)
		})
	}
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(groupFlag,
		func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return complete(cmd, typed, groupCompletions)
		})
	return cmd
}

// splitAtDash returns the arguments before and after the first --.
func splitAtDash(cmd *cobra.Command, args []string) (before, after []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

// readSomeHosts is readHosts for a command that needs at least one.
func readSomeHosts(cmd *cobra.Command) ([]*host, error) {
	hosts, err := readHosts(cmd)
	if err == nil && len(hosts) == 0 {
		return nil, errNoHosts
	}
	return hosts, err
}

// selectHost returns the host that the one name stands for.
func selectHost(cmd *cobra.Command, names []string) (*host, error) {
	if len(names) > 1 {
		return nil, usageError("`%s` takes one host, and got %q.\nSee `%[1]s --help`.", cmd.CommandPath(), names)
	}
	hosts, err := readSomeHosts(cmd)
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, usageError("name a host:\n%s", listHosts(hosts))
	}
	return findHost(hosts, names[0])
}

// selectHosts returns the hosts that the names, --group and --all stand for: at least one, each once, in the order
// in which they were named.
func selectHosts(cmd *cobra.Command, names []string) ([]*host, error) {
	all, _ := cmd.Flags().GetBool(allFlag)
	groups, _ := cmd.Flags().GetStringArray(groupFlag)
	named := len(names)+len(groups) > 0
	if all && named {
		return nil, usageError("--all takes every host, so leave out either it or the names")
	}
	hosts, err := readSomeHosts(cmd)
	switch {
	case err != nil:
		return nil, err
	case all:
		return hosts, nil
	case !named:
		return nil, usageError("name hosts or a rollout group, or give --all:\n%s", listHosts(hosts))
	}
	return findHosts(hosts, names, groups)
}

// selectHostsOrAll is selectHosts for a command that only looks, and so takes every host when none is named.
func selectHostsOrAll(cmd *cobra.Command, names []string) ([]*host, error) {
	if len(names) == 0 && !cmd.Flags().Changed(groupFlag) {
		if err := cmd.Flags().Set(allFlag, "true"); err != nil {
			return nil, err
		}
	}
	return selectHosts(cmd, names)
}

func findHost(hosts []*host, name string) (*host, error) {
	found := hostsNamed(hosts, name)
	if len(found) == 0 {
		found = membersOf(hosts, name)
	}
	if len(found) == 0 {
		found = matching(hosts, name, dashedNames)
	}
	switch len(found) {
	case 0:
		return nil, usageError("no host is named %q. The state has:\n%s", name, listHosts(hosts))
	case 1:
		return found[0], nil
	}
	return nil, usageError("%q fits several hosts. Name one of them:\n%s", name, listHosts(found))
}

func findHosts(hosts []*host, names, groups []string) ([]*host, error) {
	var found []*host
	for _, name := range names {
		some, err := findHostOrGroup(hosts, name)
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	for _, group := range groups {
		members := membersOf(hosts, group)
		if len(members) == 0 {
			return nil, usageError("no rollout group is named %q. The state has:\n%s", group, listHosts(hosts))
		}
		found = append(found, members...)
	}
	return distinct(found), nil
}

func findHostOrGroup(hosts []*host, name string) ([]*host, error) {
	members := membersOf(hosts, name)
	if len(members) == 0 {
		h, err := findHost(hosts, name)
		return []*host{h}, err
	}
	// A module with for_each often shares its name with its group, and then both mean the same hosts.
	named := hostsNamed(hosts, name)
	if len(named) == 0 || slices.Equal(named, members) {
		return members, nil
	}
	return nil, usageError("%q names both a rollout group and a host. Give the group with --group, or name hosts:\n%s",
		name, listHosts(distinct(append(named, members...))))
}

func hostsNamed(hosts []*host, name string) []*host {
	return matching(hosts, name, func(h *host) []string { return h.names })
}

// dashedNames gives app-a for app.a, since a VM is commonly named after its module and key in that way.
// They are tried last, so that they never make another host's name ambiguous.
func dashedNames(h *host) []string {
	var names []string
	for _, name := range h.names {
		names = append(names, strings.ReplaceAll(name, ".", "-"))
	}
	return names
}

func membersOf(hosts []*host, group string) []*host {
	return matching(hosts, group, func(h *host) []string { return []string{h.group()} })
}

// loosely disregards a name's case, the spaces around it, and the quotes around a key, which a shell removes from an
// address that is not itself in quotes.
func loosely(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), `"`, ""))
}

// matching returns the hosts that have a name as it was typed, or if none has, those that have it loosely.
func matching(hosts []*host, typed string, namesOf func(*host) []string) []*host {
	if loosely(typed) == "" {
		return nil
	}
	var exact, loose []*host
	for _, h := range hosts {
		names := namesOf(h)
		if slices.Contains(names, typed) {
			exact = append(exact, h)
		}
		if slices.ContainsFunc(names, func(name string) bool { return loosely(name) == loosely(typed) }) {
			loose = append(loose, h)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return loose
}

// distinct keeps the first of each value.
func distinct[T comparable](values []T) []T {
	seen := map[T]bool{}
	var kept []T
	for _, value := range values {
		if !seen[value] {
			kept = append(kept, value)
		}
		seen[value] = true
	}
	return kept
}

// nameHosts gives each host its names, and as its label the first of them that no other host or group has.
func nameHosts(hosts []*host) {
	owners := map[string]int{}
	for _, h := range hosts {
		h.names = namesOf(h)
		claimed := []string{loosely(h.group())}
		for _, name := range h.names {
			claimed = append(claimed, loosely(name))
		}
		for _, name := range distinct(claimed) {
			owners[name]++
		}
	}
	for _, h := range hosts {
		h.Label = termtext.Printable(h.Address)
		for _, name := range h.names {
			if owners[loosely(name)] == 1 && isPlainWord(name) {
				h.Label = name
				break
			}
		}
	}
}

// isPlainWord reports whether a name means itself, unquoted, to a shell, to ssh and in an ssh_config.
func isPlainWord(name string) bool {
	address, err := remote.ParseAddress(name)
	return err == nil && address.Name == name && !strings.ContainsAny(name, ":%=")
}

// namesOf returns a host's names, the handiest first. Those of module.app["a"].module.os.TYPE.this are:
//
//	a                                 each key of a for_each
//	app, app.a, app.a.os, ...         the names and keys from the left, joined by dots
//	os, this                          each name
//	root@192.0.2.1:22, 192.0.2.1      the host argument, and the name in it
//	app["a"], module.app["a"], ...    the address, and the beginnings of it that name a module or a resource
func namesOf(h *host) []string {
	var keys, path, paths, words, addresses []string
	// An address that does not parse leaves the host argument and the whole address as names.
	steps, _ := hclsyntax.ParseTraversalAbs([]byte(h.Address), "", hcl.InitialPos)
	// An address has pairs of words, such as module.app and TYPE.this, and a key may follow each pair.
	firstOfPair := true
	for _, step := range steps {
		var part string
		switch step := step.(type) {
		case hcl.TraverseIndex:
			if step.Key.Type() == cty.String {
				part = step.Key.AsString()
				keys = append(keys, part)
			} else {
				part = step.Key.AsBigFloat().Text('f', -1)
			}
		case hcl.TraverseAttr:
			firstOfPair = !firstOfPair
			if firstOfPair {
				part = step.Name
				words = append(words, part)
			}
		default:
			firstOfPair = false
		}
		if part != "" {
			path = append(path, part)
			paths = append(paths, strings.Join(path, "."))
			address := h.Address[:step.SourceRange().End.Byte]
			_, short, _ := strings.Cut(address, ".")
			addresses = append(addresses, short, address)
		}
	}
	written := strings.TrimSpace(h.Host)
	address, _ := remote.ParseAddress(written)
	return distinct(slices.Concat(keys, paths, words, []string{written, address.Name}, addresses, []string{h.Address}))
}

// listHosts returns a table of hosts for an error message.
func listHosts(hosts []*host) string {
	var rows [][]string
	for _, h := range hosts {
		row := []string{"", h.Label, h.Host, h.Address}
		if h.group() != "" {
			row = append(row, fmt.Sprintf("(group %s)", h.group()))
		}
		rows = append(rows, row)
	}
	return strings.TrimSuffix(formatRows(rows), "\n")
}

// complete offers what begins with the typed text. A shell has no place for an error, so that offers nothing.
func complete(cmd *cobra.Command, typed string, offer func([]*host) []string) ([]string, cobra.ShellCompDirective) {
	hosts, _ := readHosts(cmd)
	offers := slices.DeleteFunc(offer(hosts), func(name string) bool { return !strings.HasPrefix(name, typed) })
	return offers, cobra.ShellCompDirectiveNoFileComp
}

func hostCompletions(hosts []*host) []string {
	var offers []string
	for _, h := range hosts {
		offers = append(offers, cobra.CompletionWithDesc(h.Label, termtext.Printable(h.Host)))
	}
	return offers
}

func groupCompletions(hosts []*host) []string {
	var offers []string
	for _, h := range hosts {
		if h.group() != "" {
			offers = append(offers, cobra.CompletionWithDesc(termtext.Printable(h.group()), "rollout group"))
		}
	}
	return distinct(offers)
}
