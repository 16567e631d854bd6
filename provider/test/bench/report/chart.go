package main

import (
	"fmt"
	"html"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

const (
	chartWidth = 860
	lineHeight = 22
	barWidth   = 250.0
	timeColumn = 170
	sentColumn = 520
)

// chart draws time and bytes for the cases that have peers. Each group of bars has its own scale.
func chart(results bench.Results) string {
	var body strings.Builder
	y := 8
	text := func(x int, style, words string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, style, html.EscapeString(words))
	}
	const bold, faint = ` font-weight="bold"`, ` fill="#57606a"`

	y += lineHeight
	text(timeColumn, faint, "Time (shorter is better)")
	text(sentColumn, faint, "Bytes sent")
	for _, name := range caseOrder {
		c := results[name]
		if _, compares := c.Runs[bench.Apply]; !compares {
			continue
		}
		y += lineHeight + 8
		text(16, bold, titles[name])
		var longest, largest float64
		for _, run := range c.Runs {
			longest, largest = max(longest, seconds(run)), max(largest, sent(run))
		}
		for _, method := range runOrder {
			run, ok := c.Runs[method]
			if !ok {
				continue
			}
			y += lineHeight
			colour := "#afb8c1"
			if method == bench.Apply {
				colour = "#0969da"
			}
			bar := func(x int, share float64, label string) {
				width := max(int(share*barWidth), 1)
				fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"15\" fill=\"%s\"/>\n", x, y-12, width, colour)
				text(x+width+6, "", label)
			}
			text(16, "", method)
			bar(timeColumn, seconds(run)/longest, number(run.Seconds)+" s")
			if largest > 0 {
				bar(sentColumn, sent(run)/largest, size(run.Sent))
			}
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" `+
		`viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>A whole terraform apply beside Nix's ways of copying</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, chartWidth, y+lineHeight, &body)
}
