package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

type module struct {
	name, summary   string
	inputs, outputs []entry
}

// entry is a variable or an output. Type and default are kept as their author wrote them.
type entry struct {
	name, description, kind, defaultValue string
}

func (e entry) optional() bool { return e.defaultValue != "" }

func readModule(dir string) (module, error) {
	m := module{name: filepath.Base(dir)}
	files, err := filepath.Glob(filepath.Join(dir, "*.tf"))
	if err != nil {
		return m, err
	}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			return m, err
		}
		if filepath.Base(file) == "main.tf" {
			m.summary = openingComment(string(source))
		}
		if err := m.add(file, source); err != nil {
			return m, err
		}
	}
	if m.summary == "" {
		return m, fmt.Errorf("%s/main.tf must open with a comment that says what the module does", dir)
	}
	return m, nil
}

func openingComment(source string) string {
	var lines []string
	for line := range strings.Lines(source) {
		text, ok := strings.CutPrefix(line, "#")
		if !ok {
			break
		}
		lines = append(lines, strings.TrimSpace(text))
	}
	return strings.Join(lines, "\n")
}

func (m *module) add(file string, source []byte) error {
	parsed, diags := hclsyntax.ParseConfig(source, file, hcl.InitialPos)
	if diags.HasErrors() {
		return diags
	}
	for _, block := range parsed.Body.(*hclsyntax.Body).Blocks {
		if block.Type != "variable" && block.Type != "output" {
			continue
		}
		written := func(name string) string {
			if attribute, ok := block.Body.Attributes[name]; ok {
				return string(attribute.Expr.Range().SliceBytes(source))
			}
			return ""
		}
		e := entry{
			name:         block.Labels[0],
			description:  description(block),
			kind:         written("type"),
			defaultValue: written("default"),
		}
		switch {
		case e.description == "":
			return fmt.Errorf("%s: %s %q has no description", file, block.Type, e.name)
		case block.Type == "output":
			m.outputs = append(m.outputs, e)
		case e.kind == "":
			return fmt.Errorf("%s: variable %q has no type", file, e.name)
		default:
			m.inputs = append(m.inputs, e)
		}
	}
	return nil
}

func description(block *hclsyntax.Block) string {
	attribute, ok := block.Body.Attributes["description"]
	if !ok {
		return ""
	}
	value, diags := attribute.Expr.Value(nil)
	if diags.HasErrors() || value.Type() != cty.String {
		return ""
	}
	return value.AsString()
}
