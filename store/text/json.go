package text

import (
	"encoding/json"
	"strings"
)

// JoinJSON returns one JSON object with the fields of all the values, in order. Each must encode as an object.
func JoinJSON(objects ...any) (json.RawMessage, error) {
	var fields []string
	for _, object := range objects {
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(object); err != nil {
			return nil, err
		}
		if whole := strings.TrimSpace(encoded.String()); whole != "{}" {
			fields = append(fields, whole[1:len(whole)-1])
		}
	}
	return json.RawMessage("{" + strings.Join(fields, ",") + "}"), nil
}
