package engine_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine"
	"countersign/engine/tool"
)

func TestTheReferenceHasEveryToolAsItIs(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/tools.md")
	require.NoError(t, err)
	rows := map[string][]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `[a-z]+` \\| `([a-z_]+)` \\|.*").FindAllStringSubmatch(string(page), -1) {
		rows[row[1]] = regexp.MustCompile(` *\| *`).Split(row[0], -1)[1:]
	}
	for _, set := range engine.Toolsets() {
		for _, each := range set.Tools {
			cells := rows[each.Name]
			if delete(rows, each.Name); !assert.NotEmpty(t, cells, "%s has no row", each.Name) {
				continue
			}
			var schema struct {
				Properties map[string]any
				Required   []string
			}
			require.NoError(t, json.Unmarshal(each.Schema, &schema))
			var arguments []string
			for name := range schema.Properties {
				if slices.Contains(schema.Required, name) {
					arguments = append(arguments, "`"+name+"`")
				} else {
					arguments = append(arguments, "[`"+name+"`]")
				}
			}
			assert.Equal(t, "`"+set.Name+"`", cells[0], each.Name)
			assert.ElementsMatch(t, arguments, strings.Fields(strings.ReplaceAll(cells[2], ",", "")), each.Name)
			assert.Regexp(t, "^"+string(each.Effect), cells[3], each.Name)
			assert.Equal(t, map[tool.Consent]string{tool.Auto: "auto", tool.Approve: "approve", tool.AlwaysApprove: "always approve"}[each.Consent], cells[4], each.Name)
		}
	}
	assert.Empty(t, rows, "these are no tools")
}
