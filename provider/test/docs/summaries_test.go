package docs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

var (
	// diagnosticCall matches the framework's ways to make a diagnostic. Those for an attribute take its path first.
	diagnosticCall = regexp.MustCompile(`\.(?:Add|New)(Attribute)?(?:Error|Warning)(?:Diagnostic)?$`)
	formatVerb     = regexp.MustCompile(`%[.\d]*[a-z]`)
	varyingParts   = regexp.MustCompile(varying + `( ?` + varying + `)+`)
)

// summariesIn returns the summaries of errors and warnings that a Go file spells out. A summary is the text that is
// passed to a diagnostic, or that goes into a result, variable or field named summary.
func summariesIn(t *testing.T, source string) []string {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	testenv.Must(t, err)
	var summaries []string
	for node := range ast.Preorder(file) {
		for _, expression := range summaryExpressions(node) {
			text := varyingParts.ReplaceAllString(textOf(expression), varying)
			if text != varying && text != "" {
				summaries = append(summaries, text)
			}
		}
	}
	return summaries
}

func summaryExpressions(node ast.Node) []ast.Expr {
	switch node := node.(type) {
	case *ast.CallExpr:
		match := diagnosticCall.FindStringSubmatch(types.ExprString(node.Fun))
		switch {
		case match == nil || len(node.Args) < 2:
			return nil
		case match[1] == "":
			return node.Args[:1]
		default:
			return node.Args[1:2]
		}
	case *ast.AssignStmt:
		if isSummary(node.Lhs[0]) {
			return node.Rhs[:1]
		}
	case *ast.FuncDecl:
		if summaryIndex(node.Type.Results) == 0 {
			return firstResults(node.Body)
		}
	case *ast.CompositeLit:
		return summaryFields(node)
	}
	return nil
}

func isSummary(name ast.Expr) bool {
	return strings.HasSuffix("."+strings.ToLower(types.ExprString(name)), ".summary")
}

// summaryIndex returns the position of the field or result named summary, or -1.
func summaryIndex(fields *ast.FieldList) int {
	if fields == nil {
		return -1
	}
	var names []*ast.Ident
	for _, field := range fields.List {
		names = append(names, field.Names...)
	}
	return slices.IndexFunc(names, func(name *ast.Ident) bool { return isSummary(name) })
}

func firstResults(body *ast.BlockStmt) []ast.Expr {
	var results []ast.Expr
	for node := range ast.Preorder(body) {
		if statement, ok := node.(*ast.ReturnStmt); ok && len(statement.Results) > 0 {
			results = append(results, statement.Results[0])
		}
	}
	return results
}

// summaryFields returns the summary of a struct, or those of a map of structs whose fields are given in order.
func summaryFields(literal *ast.CompositeLit) []ast.Expr {
	// The summary of a provider function describes the function.
	if literal.Type != nil && types.ExprString(literal.Type) == "function.Definition" {
		return nil
	}
	position := -1
	if table, ok := literal.Type.(*ast.MapType); ok {
		if row, ok := table.Value.(*ast.StructType); ok {
			position = summaryIndex(row.Fields)
		}
	}
	var summaries []ast.Expr
	for _, element := range literal.Elts {
		pair, ok := element.(*ast.KeyValueExpr)
		if !ok {
			continue
		}
		if isSummary(pair.Key) {
			summaries = append(summaries, pair.Value)
		} else if row, ok := pair.Value.(*ast.CompositeLit); ok && position >= 0 && position < len(row.Elts) {
			summaries = append(summaries, row.Elts[position])
		}
	}
	return summaries
}

// textOf returns the value of a string expression, with a placeholder for each part that is not a literal.
func textOf(expression ast.Expr) string {
	switch expression := expression.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(expression.Value); err == nil {
			return text
		}
	case *ast.BinaryExpr:
		return textOf(expression.X) + textOf(expression.Y)
	case *ast.CallExpr:
		if types.ExprString(expression.Fun) == "fmt.Sprintf" {
			return formatVerb.ReplaceAllString(textOf(expression.Args[0]), varying)
		}
	}
	return varying
}
