package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"text/tabwriter"
	"time"

	"github.com/shopspring/decimal"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
)

const hoursPerMonth = 730

func bill(args []string) error {
	var asJSON bool
	rest, err := parseFlags(args, func(flags *flag.FlagSet) { flags.BoolVar(&asJSON, "json", false, "") })
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return usageError("bill takes no argument, but got %q", rest[0])
	}
	current, err := fetchBill(os.Getenv("FLUENCE_ENDPOINT"))
	switch {
	case err != nil:
		return err
	case asJSON:
		return json.NewEncoder(os.Stdout).Encode(current)
	case len(current.Items) == 0:
		fmt.Println("Nothing is billed.")
		return nil
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TYPE\tNAME\tSTATUS\tUSD/HOUR\tID")
	for _, item := range current.Items {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", item.Kind, item.Name, item.Status, item.Hourly, item.ID)
	}
	fmt.Fprintf(table, "Billed: %s USD an hour, %s USD a month.\n", current.Hourly, current.Hourly.Mul(decimal.NewFromInt(hoursPerMonth)).StringFixed(2))
	return table.Flush()
}

func fetchBill(endpoint string) (current sandbox.Bill, err error) {
	base, err := url.Parse(endpoint)
	if err == nil {
		_, err = loopbackAddress(net.JoinHostPort(base.Hostname(), "0"))
	}
	if err != nil {
		return current, errors.New("FLUENCE_ENDPOINT does not name a sandbox: use bill inside `cloudless-sandbox run`, or export what `cloudless-sandbox serve` prints")
	}
	client := http.Client{Timeout: 30 * time.Second}
	reply, err := client.Get(base.JoinPath(sandbox.BillPath).String())
	if err != nil {
		return current, fmt.Errorf("no sandbox answers at FLUENCE_ENDPOINT: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return current, fmt.Errorf("%s is not a sandbox: it answered %s", base.Redacted(), reply.Status)
	}
	return current, json.NewDecoder(reply.Body).Decode(&current)
}
