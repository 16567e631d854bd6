package main

import (
	"fmt"
	"html"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

const (
	chartWidth  = 980
	lineHeight  = 22
	barWidth    = 250.0
	timeColumn  = 220
	bytesColumn = 590
)

// chart draws time and bytes for the main cases. A bar shows the median, and each group has its own scale.
func chart(p passes) string {
	var body strings.Builder
	y := 8
	text := func(x int, style, words string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, style, html.EscapeString(words))
	}
	const bold, faint = ` font-weight="bold"`, ` fill="#57606a"`

	y += lineHeight
	text(timeColumn, faint, "Time (shorter is better)")
	text(bytesColumn, faint, "Bytes, both directions")
	for _, c := range cases {
		if !c.inChart || len(p[c.name]) == 0 {
			continue
		}
		y += lineHeight + 8
		text(16, bold, c.title)
		var longest, largest float64
		for _, pass := range p[c.name] {
			for _, run := range pass.Runs {
				longest = max(longest, seconds(run))
				largest = max(largest, bothWays(run))
			}
		}
		for _, method := range runOrder {
			took := p.of(c.name, method, seconds)
			if len(took) == 0 {
				continue
			}
			y += lineHeight
			colour := "#0969da"
			if bench.IsPeer(method) {
				colour = "#afb8c1"
			}
			bar := func(x int, share float64, label string) {
				width := max(int(share*barWidth), 1)
				fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"15\" fill=\"%s\"/>\n", x, y-12, width, colour)
				text(x+width+6, "", label)
			}
			text(16, "", method)
			bar(timeColumn, took.median()/longest, took.text(" s"))
			if traffic := p.of(c.name, method, bothWays); len(traffic) > 0 {
				bar(bytesColumn, traffic.median()/largest, traffic.bytes())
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
