// Command report turns the benchmark's results into tables and a chart.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

const (
	beginMark = "<!-- make bench-docs writes from here -->\n"
	endMark   = "<!-- to here -->\n"
)

func main() {
	results := flag.String("results", "", "the file that the benchmark wrote")
	chart := flag.String("chart", "", "where to write the chart")
	page := flag.String("page", "", "a Markdown page whose tables to replace, in place of printing them")
	flag.Parse()
	if err := report(*results, *chart, *page); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func report(file, chartFile, page string) error {
	results, err := bench.Load(file)
	if err != nil {
		return err
	}
	if len(results) == 0 {
		return errors.New("there are no results yet: run `make bench`")
	}
	text, complete := tables(results)
	if page == "" {
		fmt.Printf("\n%s%s\nThe chart is %s.\n", text, revisionTable(results), chartFile)
	} else if !complete {
		return errors.New("some cases have not been measured: run the whole of `make bench`")
	} else if err := replaceTables(page, text); err != nil {
		return err
	}
	return os.WriteFile(chartFile, []byte(chart(results)), 0o644)
}

func replaceTables(page, tables string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), beginMark)
	_, after, found := strings.Cut(rest, endMark)
	if !found {
		return fmt.Errorf("%s lacks the comments that mark the place of the tables", page)
	}
	return os.WriteFile(page, []byte(before+beginMark+"\n"+tables+"\n"+endMark+after), 0o644)
}
