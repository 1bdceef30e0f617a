package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// CheckUnique refuses valid JSON that gives a field twice, where the second would
// silently replace the first. Fields match without case, as they do when decoded;
// the keys of env and metadata are the user's own, and match exactly.
func CheckUnique(text []byte) error {
	return checkUnique(json.NewDecoder(bytes.NewReader(text)), false)
}

func checkUnique(decoder *json.Decoder, exact bool) error {
	opening, err := decoder.Token()
	if _, nested := opening.(json.Delim); err != nil || !nested {
		return err
	}
	for seen := map[string]bool{}; decoder.More(); {
		var name string
		if opening == json.Delim('{') {
			key, err := decoder.Token()
			if err != nil {
				return err
			}
			if name = key.(string); !exact {
				name = strings.ToLower(name)
			}
			if seen[name] {
				return fmt.Errorf("%.64q is given twice; merge the two", name)
			}
			seen[name] = true
		}
		if err := checkUnique(decoder, name == "env" || name == "metadata"); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}
