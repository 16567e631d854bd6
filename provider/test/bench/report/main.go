// Command report turns the benchmark's results into tables and a chart.
//
// Its arguments are files of results. Where several hold a case, each figure becomes a range.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
)

const (
	beginMark = "<!-- make bench-docs writes from here -->\n"
	endMark   = "<!-- to here -->\n"
)

func main() {
	chart := flag.String("chart", "", "where to write the chart")
	page := flag.String("page", "", "a Markdown page whose tables to replace, in place of printing them")
	flag.Parse()
	if err := report(flag.Args(), *chart, *page); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func report(files []string, chartFile, page string) error {
	p, err := load(files)
	if err != nil {
		return err
	}
	if len(p) == 0 {
		return errors.New("there are no results yet: run `make bench`")
	}
	if page == "" {
		fmt.Printf("\n%s\n%s%s\nThe chart is %s.\n", figureTable(p, true), runTable(p), revisionTable(p), chartFile)
	} else if err := p.checkComplete(); err != nil {
		return err
	} else if err := replaceTables(page, figureTable(p, false)+"\n"+runTable(p)); err != nil {
		return err
	}
	return os.WriteFile(chartFile, []byte(chart(p)), 0o644)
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
