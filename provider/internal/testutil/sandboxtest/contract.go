package sandboxtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/uuid"
)

// A contract checks traffic against an OpenAPI file. A nil one accepts everything.
type contract struct {
	paths   map[string]*openapi3.PathItem
	options []openapi3.SchemaValidationOption
}

func init() {
	// This also accepts 32 digits without hyphens, as the service spells image IDs.
	openapi3.DefineStringFormatValidator("uuid", openapi3.NewCallbackValidator(uuid.Validate))
}

var sharedContract = sync.OnceValues(func() (*contract, error) {
	path := os.Getenv("FLUENCE_OPENAPI")
	if path == "" {
		return nil, nil
	}
	return loadContract(path)
})

// loadContract reads YAML or JSON.
func loadContract(path string) (*contract, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("FLUENCE_OPENAPI: %w", err)
	}
	doc, err := openapi3.NewLoader().LoadFromData(text)
	if err != nil {
		return nil, fmt.Errorf("FLUENCE_OPENAPI: %s: %w", path, err)
	}
	c := &contract{paths: doc.Paths.Map(), options: []openapi3.SchemaValidationOption{openapi3.EnableFormatValidation()}}
	if doc.IsOpenAPI31OrLater() {
		c.options = append(c.options, openapi3.EnableJSONSchema2020(),
			openapi3.WithJSONSchema2020Cache(&openapi3.JSONSchema2020Cache{}))
	}
	return c, nil
}

// find returns the operation whose path fits with the fewest parameters, and their values.
func (c *contract) find(r *http.Request) (op *openapi3.Operation, inPath map[string]string) {
	segments := strings.Split(r.URL.Path, "/")
	for template, item := range c.paths {
		values, fits := matchPath(strings.Split(template, "/"), segments)
		if fits && item.Operations()[r.Method] != nil && (op == nil || len(values) < len(inPath)) {
			op, inPath = item.Operations()[r.Method], values
		}
	}
	return op, inPath
}

func matchPath(template, segments []string) (map[string]string, bool) {
	if len(template) != len(segments) {
		return nil, false
	}
	values := map[string]string{}
	for i, part := range template {
		if strings.HasPrefix(part, "{") {
			values[strings.Trim(part, "{}")] = segments[i]
		} else if part != segments[i] {
			return nil, false
		}
	}
	return values, true
}

func (c *contract) checkRequest(r *http.Request, body []byte) error {
	if c == nil {
		return nil
	}
	op, inPath := c.find(r)
	if op == nil {
		return errors.New("it has no such operation")
	}
	errs := []error{c.checkParameters(op, r, inPath)}
	anonymous := op.Security != nil && len(*op.Security) == 0
	if !anonymous && r.Header.Get("X-API-KEY") == "" && !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer ") {
		errs = append(errs, errors.New("the request has no credential"))
	}
	switch {
	case op.RequestBody == nil:
		errs = append(errs, c.checkBody("request", nil, r.Header, body))
	case op.RequestBody.Value.Required || len(body) > 0:
		errs = append(errs, c.checkBody("request", op.RequestBody.Value.Content, r.Header, body))
	}
	return errors.Join(errs...)
}

func (c *contract) checkReply(r *http.Request, reply *httptest.ResponseRecorder) error {
	if c == nil {
		return nil
	}
	op, _ := c.find(r)
	if op == nil {
		return nil
	}
	declared := op.Responses.Status(reply.Code)
	if declared == nil && reply.Code == http.StatusNotAcceptable {
		// The service has been seen to answer 406 where the contract has 409, and the strict sandbox does too.
		declared = op.Responses.Status(http.StatusConflict)
	}
	if declared == nil {
		return fmt.Errorf("the reply has the undeclared status %d: %s", reply.Code, reply.Body)
	}
	return c.checkBody("reply", declared.Value.Content, reply.Header(), reply.Body.Bytes())
}

func (c *contract) checkBody(side string, content openapi3.Content, header http.Header, body []byte) error {
	if len(content) == 0 {
		if len(body) > 0 {
			return fmt.Errorf("the %s must have no body", side)
		}
		return nil
	}
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	media := content[mediaType]
	if media == nil {
		return fmt.Errorf("the %s has the undeclared content type %q", side, mediaType)
	}
	var value any
	err := json.Unmarshal(body, &value)
	if err == nil && media.Schema != nil {
		err = media.Schema.Value.VisitJSON(value, c.options...)
	}
	if err != nil {
		return fmt.Errorf("the %s's body: %w", side, err)
	}
	return nil
}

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
	isJSON := schema.Type.Includes("integer") || schema.Type.Includes("boolean")
	if isJSON && json.Unmarshal([]byte(text), &value) == nil {
		return value
	}
	return text
}
