package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"text/tabwriter"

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
	current, err := fetchBill()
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
	monthly := current.Hourly.Mul(decimal.NewFromInt(hoursPerMonth))
	fmt.Fprintf(table, "Billed: %s USD an hour, %s USD a month.\n", current.Hourly, monthly.StringFixed(2))
	return table.Flush()
}

func fetchBill() (current sandbox.Bill, err error) {
	reply, err := askSandbox(sandbox.BillPath, nil, http.Header{})
	if err != nil {
		return current, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return current, errNotASandbox(reply)
	}
	return current, json.NewDecoder(reply.Body).Decode(&current)
}
