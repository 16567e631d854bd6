package operator

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/shopspring/decimal"
	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

const billHelp = `Lists the VMs, disks and addresses of the Fluence account, with what each costs a month and its
address in state. Costs are in USD, for 730 hours at today's prices. It changes nothing.

With --strays it prints an import block for each object that state lacks, and exits with 3 if there
is any. That includes security groups, subnets, VPCs and SSH keys, which are free. It leaves out what
a VM in state has made, what a data source has looked up, and what Fluence made or manages itself.

The account is that of FLUENCE_API_KEY, at FLUENCE_ENDPOINT if that is set. The provider block is
not read.`

const billExamples = `  # What does the account cost?
  cloudless bill

  # The total alone.
  cloudless bill --json | jq 'map(.monthly_cost) | add'

  # Bring what state lacks under Terraform.
  cloudless bill --strays > strays.tf
  terraform plan -generate-config-out=imported.tf

  # In an account that another configuration uses too.
  cloudless bill --strays --other-state <(terraform -chdir=../staging state pull)`

type billOptions struct {
	strays, asJSON bool
	otherStates    []string
}

func billCommands() []*cobra.Command {
	var options billOptions
	cmd := &cobra.Command{
		Use:               "bill",
		Short:             "Show what the Fluence account costs, and what state lacks",
		Long:              billHelp,
		Example:           billExamples,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return runBill(cmd, options) },
	}
	cmd.Flags().BoolVar(&options.strays, "strays", false, "print an import block for each object that state lacks")
	cmd.Flags().BoolVar(&options.asJSON, "json", false, "print a JSON array")
	cmd.Flags().StringArrayVar(&options.otherStates, "other-state", nil,
		"what the state in this `FILE` has is no stray either; may be repeated")
	return []*cobra.Command{cmd}
}

// A billLine is an object of the account, with its place in state.
type billLine struct {
	fluence.Item
	// holder is empty if no state has the object.
	holder holder
}

// resourceType returns the type of the Terraform resource for the object.
func (l billLine) resourceType() string { return typePrefix + string(l.Kind) }

func (l billLine) monthly() decimal.Decimal { return fluence.Monthly(l.Hourly.Decimal) }

func runBill(cmd *cobra.Command, options billOptions) error {
	client, err := fluenceClient()
	if err != nil {
		return err
	}
	held, err := readHoldings(cmd, options.otherStates)
	if err != nil {
		return err
	}
	items, err := readAccount(cmd, client, options.strays)
	if err != nil {
		return fmt.Errorf("cannot read the account: %w", withFluenceAdvice(err))
	}
	warnOfAbsent(cmd, held.absentFrom(items))

	lines := make([]billLine, len(items))
	for i, item := range items {
		lines[i] = billLine{item, held.holderOf(item.ID)}
	}
	slices.SortFunc(lines, dearestFirst)
	strays := slices.DeleteFunc(slices.Clone(lines), func(l billLine) bool { return !held.lacks(l.Item) })
	warnOfUnfinished(cmd, strays)

	switch {
	case options.asJSON && options.strays:
		err = writeBillJSON(cmd.OutOrStdout(), strays)
	case options.asJSON:
		err = writeBillJSON(cmd.OutOrStdout(), lines)
	case options.strays:
		_, err = io.WriteString(cmd.OutOrStdout(), importBlocks(strays, items))
	default:
		_, err = io.WriteString(cmd.OutOrStdout(), billTable(lines, strays))
	}
	if err != nil || !options.strays {
		return err
	}
	if len(strays) == 0 {
		cmd.PrintErrln("State lacks nothing that the account has.")
		return nil
	}
	return exitError{code: exitAttention, cause: fmt.Errorf("state lacks %s", countAndCost(strays))}
}

func fluenceClient() (*fluence.Client, error) {
	client, err := fluence.New(fluence.Config{
		APIKey:    os.Getenv("FLUENCE_API_KEY"),
		Endpoint:  os.Getenv("FLUENCE_ENDPOINT"),
		UserAgent: "cloudless/" + version.String(),
	})
	switch {
	case errors.Is(err, fluence.ErrNoAPIKey), errors.Is(err, fluence.ErrMalformedAPIKey):
		return nil, fmt.Errorf("%w. Put the key in FLUENCE_API_KEY; api_key in the provider block is not read", err)
	case err != nil:
		return nil, fmt.Errorf("%w. Check FLUENCE_ENDPOINT", err)
	}
	return client, nil
}

// readAccount returns what is billed, and on request what is free.
func readAccount(cmd *cobra.Command, client *fluence.Client, withFree bool) ([]fluence.Item, error) {
	billed, err := client.BilledItems(cmd.Context())
	if err != nil || !withFree {
		return billed, err
	}
	free, refusals, err := client.FreeItems(cmd.Context())
	for _, refusal := range refusals {
		cmd.PrintErrf("Warning: some free objects were not checked, since the API key lacks the scope %s.\n",
			refusal.Scope())
	}
	return append(billed, free...), err
}

func withFluenceAdvice(err error) error {
	refusal, refused := errors.AsType[*fluence.Error](err)
	var advice string
	switch {
	case refused && refusal.Status == http.StatusUnauthorized:
		advice = "Check FLUENCE_API_KEY, and that the key has not expired"
	case refused && refusal.Status == http.StatusForbidden:
		advice = "The API key needs the scope " + refusal.Scope()
	case errors.Is(err, fluence.ErrGone), errors.Is(err, fluence.ErrRemoved):
		advice = "If it was replaced or deleted, apply first. Otherwise check FLUENCE_API_KEY"
	default:
		advice = "Check your network and FLUENCE_ENDPOINT, or try again later"
	}
	return fmt.Errorf("%w\n%s", err, advice)
}

// warnOfAbsent is the only sign that the key is for another account, all of whose objects would look like strays.
func warnOfAbsent(cmd *cobra.Command, addresses []string) {
	const most = 5
	if len(addresses) == 0 {
		return
	}
	names := strings.Join(addresses[:min(len(addresses), most)], ", ")
	if len(addresses) > most {
		names += fmt.Sprintf(" and %d more", len(addresses)-most)
	}
	cmd.PrintErrf("Warning: state has what this account does not: %s. "+
		"Either that was deleted, or FLUENCE_API_KEY is for another account.\n", termtext.Printable(names))
}

// warnOfUnfinished names the strays that an apply may take over. Imported under another address, each would be
// rented a second time.
func warnOfUnfinished(cmd *cobra.Command, strays []billLine) {
	for _, note := range fluence.ReadNotes(fluence.JournalDir(dataDir())) {
		if slices.ContainsFunc(strays, func(l billLine) bool { return l.Name == note.Name }) {
			cmd.PrintErrf("Warning: an apply in this folder has not finished creating the %s. "+
				"If you still want it, apply again before you import anything, and then look for strays again.\n",
				termtext.Printable(note.Noun+" "+note.Name))
		}
	}
}

func dearestFirst(a, b billLine) int {
	return cmp.Or(
		b.Hourly.Decimal.Cmp(a.Hourly.Decimal),
		cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.ID, b.ID),
	)
}

func billTable(lines, strays []billLine) string {
	if len(lines) == 0 {
		return "Nothing is billed.\n"
	}
	const costHeading = "USD/MONTH"
	rows := [][]string{{"TYPE", "NAME", "ID", "STATUS", costHeading, "IN STATE"}}
	for _, l := range lines {
		cost := "no price"
		if l.Hourly.Valid {
			cost = l.monthly().StringFixed(2)
		}
		cost = fmt.Sprintf("%*s", len(costHeading), cost)
		rows = append(rows, []string{string(l.Kind), l.Name, l.ID, string(l.Status), cost, l.holder.String()})
	}
	text := formatRows(rows) + "\nTotal: " + countAndCost(lines) + ".\n"
	if len(strays) > 0 {
		text += "Not in state: " + countAndCost(strays) + ". `cloudless bill --strays` prints import blocks.\n"
	}
	return text
}

// countAndCost sums lines up, as in "2 objects, 7.30 USD a month".
func countAndCost(lines []billLine) string {
	var total decimal.Decimal
	unpriced := 0
	for _, l := range lines {
		total = total.Add(l.monthly())
		if !l.Hourly.Valid {
			unpriced++
		}
	}
	noun := "objects"
	if len(lines) == 1 {
		noun = "object"
	}
	text := fmt.Sprintf("%d %s, %s USD a month", len(lines), noun, total.StringFixed(2))
	if unpriced > 0 {
		text += fmt.Sprintf(" without the %d that Fluence lists no price for", unpriced)
	}
	return text
}

// billEntry is an element of what --json prints.
type billEntry struct {
	ID     string         `json:"id"`
	Type   string         `json:"type"`
	Name   string         `json:"name"`
	Status fluence.Status `json:"status"`
	// MonthlyCost is not rounded, so that the entries add up to the total. It is null without a price.
	MonthlyCost *json.Number `json:"monthly_cost"`
	Address     *string      `json:"address"`
	OtherState  string       `json:"other_state,omitempty"`
}

func writeBillJSON(out io.Writer, lines []billLine) error {
	entries := make([]billEntry, len(lines))
	for i, l := range lines {
		entries[i] = billEntry{
			ID: l.ID, Type: l.resourceType(), Name: l.Name, Status: l.Status, OtherState: l.holder.otherState,
		}
		if l.Hourly.Valid {
			entries[i].MonthlyCost = new(json.Number(l.monthly().String()))
		}
		if l.holder.address != "" {
			entries[i].Address = &l.holder.address
		}
	}
	return printJSON(out, entries)
}
