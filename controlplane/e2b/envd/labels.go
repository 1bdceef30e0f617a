package envd

import (
	"net/http"
	"strings"

	"github.com/yurt-sandbox/yurt/api/agent"
)

const (
	labelHeader = "x-metadata-"
	// maxLabelNameBytes is Linux's limit on an extended attribute's name, less the prefix.
	maxLabelNameBytes = 255 - len(agent.LabelPrefix)
)

// readLabels finds the metadata of an upload. Its keys are in lower case, as headers have none.
func readLabels(header http.Header) (agent.Labels, error) {
	labels := agent.Labels{}
	for name, values := range header {
		key, isLabel := strings.CutPrefix(strings.ToLower(name), labelHeader)
		switch {
		case !isLabel:
			continue
		case key == "" || len(key) > maxLabelNameBytes:
			return nil, invalid("the metadata key %.64q must be from 1 to %d bytes", key, maxLabelNameBytes)
		case strings.ContainsFunc(values[0], func(c rune) bool { return c < ' ' || c > '~' }):
			return nil, invalid("the metadata %q must be printable ASCII", key)
		}
		labels[key] = values[0]
	}
	if labels.Size() > agent.MaxLabelBytes {
		return nil, invalid("the metadata is %d bytes, over the limit of %d", labels.Size(), agent.MaxLabelBytes)
	}
	return labels, nil
}
