// Package strictjson fills a struct from settings that a person wrote.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// FromMap sets into's fields from settings, and names any that is unknown or of
// the wrong type. A nil value leaves its field as it was.
func FromMap(settings map[string]any, into any) error {
	encoded, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		wanted := map[reflect.Kind]string{reflect.Int: "a whole number", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.String: "a string"}
		return fmt.Errorf("%s is %v, and must be %s", mismatch.Field, settings[mismatch.Field], wanted[mismatch.Type.Kind()])
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}
