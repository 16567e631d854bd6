package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

// passes holds every measurement of each case: one from each file of results that has the case.
type passes map[string][]bench.Case

func load(files []string) (passes, error) {
	all := passes{}
	for _, file := range files {
		results, err := bench.Load(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		for name, c := range results {
			if earlier := all[name]; len(earlier) > 0 && earlier[0].Input != c.Input {
				return nil, fmt.Errorf("%s measured %s on %q, and another file on %q: delete the older of the two",
					file, name, c.Input, earlier[0].Input)
			}
			all[name] = append(all[name], c)
		}
	}
	return all, nil
}

// checkComplete returns an error unless each case has been measured, and always in full.
func (p passes) checkComplete() error {
	for _, c := range cases {
		isOptional := c.name == bench.OwnFirst || c.name == bench.OwnUpdate
		if len(p[c.name]) == 0 && !isOptional {
			return fmt.Errorf("%s has not been measured: run the whole of `make bench`", c.name)
		}
		if slices.ContainsFunc(p[c.name], func(pass bench.Case) bool { return pass.Partial }) {
			return fmt.Errorf("%s was measured with PART, PEERS or ONLY: run it again without", c.name)
		}
	}
	return nil
}

// spread applies a formula to each pass of a case, so that a ratio always compares runs of the same pass.
func (p passes) spread(caseName string, value formula) spread {
	var values spread
	for _, c := range p[caseName] {
		if v := value(c.Runs); v != 0 && !math.IsNaN(v) && !math.IsInf(v, 0) {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}

// of returns one measure of one run of a case.
func (p passes) of(caseName, method string, measure func(bench.Run) float64) spread {
	return p.spread(caseName, func(r bench.Runs) float64 { return measure(r[method]) })
}

// A spread holds the values that a figure took, in rising order.
type spread []float64

func (s spread) lowest() float64  { return s[0] }
func (s spread) highest() float64 { return s[len(s)-1] }
func (s spread) median() float64  { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

// text gives a range, or the median if the values are within a hundredth of it. It is empty if there are none.
func (s spread) text(unit string) string {
	switch {
	case len(s) == 0:
		return ""
	case s.highest()-s.lowest() <= s.median()/100:
		return number(s.median()) + unit
	default:
		return number(s.lowest()) + " to " + number(s.highest()) + unit
	}
}

// bytes is text in kB or MB.
func (s spread) bytes() string {
	scale, unit := 1e6, " MB"
	if len(s) > 0 && s.highest() < 1e6 {
		scale, unit = 1e3, " kB"
	}
	var scaled spread
	for _, value := range s {
		scaled = append(scaled, value/scale)
	}
	return scaled.text(unit)
}

// number gives three significant digits, and never an exponent.
func number(value float64) string {
	switch {
	case value >= 99.95 || value == math.Round(value):
		return fmt.Sprintf("%.0f", value)
	case value >= 9.995:
		return fmt.Sprintf("%.1f", value)
	default:
		return fmt.Sprintf("%.2f", value)
	}
}
