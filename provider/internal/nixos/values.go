package nixos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// encodeJSON returns any known Terraform value as JSON that Nix can read, with sorted keys.
func encodeJSON(ctx context.Context, value attr.Value) ([]byte, error) {
	raw, err := value.ToTerraformValue(ctx)
	if err != nil {
		return nil, err
	}
	plain, err := plainValue(raw)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(plain)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

func plainValue(value tftypes.Value) (any, error) {
	switch kind := value.Type(); {
	case !value.IsKnown():
		return nil, errors.New("the value is not known yet")
	case value.IsNull():
		return nil, nil
	case kind.Is(tftypes.Bool):
		var flag bool
		err := value.As(&flag)
		return flag, err
	case kind.Is(tftypes.String):
		var text string
		err := value.As(&text)
		return text, errors.Join(err, checkNoNUL(text))
	case kind.Is(tftypes.Number):
		return plainNumber(value)
	case kind.Is(tftypes.Object{}), kind.Is(tftypes.Map{}):
		return plainObject(value)
	default:
		return plainList(value)
	}
}

func checkNoNUL(text string) error {
	if strings.ContainsRune(text, 0) {
		return errors.New("a Nix string cannot hold a NUL character; pass it through base64encode")
	}
	return nil
}

func plainNumber(value tftypes.Value) (any, error) {
	var number big.Float
	if err := value.As(&number); err != nil {
		return nil, err
	}
	if whole, accuracy := number.Int64(); accuracy == big.Exact {
		return whole, nil
	}
	if fraction, _ := number.Float64(); !number.IsInt() && !math.IsInf(fraction, 0) {
		return fraction, nil
	}
	return nil, fmt.Errorf("%s does not fit in 64 bits; pass it through tostring", number.Text('g', 30))
}

func plainObject(value tftypes.Value) (any, error) {
	var members map[string]tftypes.Value
	if err := value.As(&members); err != nil {
		return nil, err
	}
	object := make(map[string]any, len(members))
	for name, member := range members {
		plain, err := plainValue(member)
		if err = errors.Join(err, checkNoNUL(name)); err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		object[name] = plain
	}
	return object, nil
}

func plainList(value tftypes.Value) (any, error) {
	var items []tftypes.Value
	if err := value.As(&items); err != nil {
		return nil, err
	}
	list := make([]any, len(items))
	for i, item := range items {
		plain, err := plainValue(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i, err)
		}
		list[i] = plain
	}
	return list, nil
}
