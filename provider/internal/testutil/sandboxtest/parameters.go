package sandboxtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/getkin/kin-openapi/openapi3"
)

// checkParameters is ours because OpenAPI can express neither Fluence's arrays nor its refusal of unknown parameters.
func (c *contract) checkParameters(op *openapi3.Operation, r *http.Request, inPath map[string]string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	errs := []error{err}
	for _, ref := range op.Parameters {
		p := ref.Value
		var texts []string
		switch p.In {
		case openapi3.ParameterInPath:
			texts = []string{inPath[p.Name]}
		case openapi3.ParameterInHeader:
			texts = r.Header.Values(p.Name)
		case openapi3.ParameterInQuery:
			texts = takeParameter(query, p)
		}
		if err := c.checkParameter(p, texts); err != nil {
			errs = append(errs, fmt.Errorf("parameter %s: %w", p.Name, err))
		}
	}
	for name := range query {
		errs = append(errs, fmt.Errorf("unknown query parameter %s; arrays are written name[0]=a&name[1]=b", name))
	}
	return errors.Join(errs...)
}

// takeParameter removes a parameter from the query and returns its values.
func takeParameter(query url.Values, p *openapi3.Parameter) (texts []string) {
	if !p.Schema.Value.Type.Includes("array") {
		defer delete(query, p.Name)
		return query[p.Name]
	}
	for {
		key := fmt.Sprintf("%s[%d]", p.Name, len(texts))
		if len(query[key]) != 1 {
			return texts
		}
		texts = append(texts, query.Get(key))
		delete(query, key)
	}
}

func (c *contract) checkParameter(p *openapi3.Parameter, texts []string) error {
	schema := p.Schema.Value
	switch status, rejected := p.Extensions["x-rejected-with"]; {
	case len(texts) == 0 && p.Required:
		return errors.New("is required")
	case len(texts) == 0:
		return nil
	case rejected:
		return fmt.Errorf("is rejected with %v", status)
	case schema.Type.Includes("array"):
		items := make([]any, len(texts))
		for i, text := range texts {
			items[i] = typed(schema.Items.Value, text)
		}
		return schema.VisitJSON(items, c.options...)
	case len(texts) > 1:
		return errors.New("is repeated")
	}
	return schema.VisitJSON(typed(schema, texts[0]), c.options...)
}

// typed turns text into the number or boolean that the schema wants, where it is one.
func typed(schema *openapi3.Schema, text string) any {
	var value any
	if (schema.Type.Includes("integer") || schema.Type.Includes("boolean")) && json.Unmarshal([]byte(text), &value) == nil {
		return value
	}
	return text
}
