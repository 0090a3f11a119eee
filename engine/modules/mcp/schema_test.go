package mcp

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/internal/toolbox"
	"countersign/engine/tool"
	"countersign/store/scrub"
)

// rebased has harmless definitions at its root, and below a changed base others of the
// same names, of which each applies the next one twice.
func rebased(atRoot, atBase string, levels int) string {
	harmless, doubling := fmt.Sprintf(`"d%d":{}`, levels), fmt.Sprintf(`"d%d":{"type":"null"}`, levels)
	for i := range levels {
		harmless += fmt.Sprintf(`,"d%d":{}`, i)
		doubling += fmt.Sprintf(`,"d%d":{"anyOf":[{"$ref":"#/definitions/d%d"},{"$ref":"#/definitions/d%[2]d"}]}`, i, i+1)
	}
	return `{` + atRoot + `"definitions":{` + harmless + `},"properties":{"a":{` + atBase + `,"allOf":[{"$ref":"#/definitions/d0"}],"definitions":{` + doubling + `}}}}`
}

const draft4 = `"$schema":"http://json-schema.org/draft-04/schema#",`

func usable(t *testing.T, schema json.RawMessage) *toolbox.Tool {
	box, err := toolbox.New([]toolbox.Set{{Set: tool.Set{Name: "s", Tools: []tool.Tool{new(Pool).tool("s", Definition{Name: "s__t", Schema: schema})}}}})
	require.NoError(t, err)
	found, err := box.Find([]string{"s"}, "s__t")
	require.NoError(t, err)
	return found
}

func TestReferencesLeadWhereTheyWereCounted(t *testing.T) {
	for name, schema := range map[string]string{
		"$id":               rebased("", `"$id":"urn:other"`, 3),
		"draft 4":           rebased(draft4, `"id":"urn:other"`, 3),
		"draft 4 in a part": rebased("", draft4+`"id":"urn:other"`, 3),
	} {
		c := sifted(offered(t, "t", "", schema))
		require.Empty(t, c.leftOut, name)
		_, err := usable(t, c.tools[0].Schema).Check(`{"a":"x"}`)
		assert.NoError(t, err, name)
	}
	for _, schema := range []string{`{"default":{"id":"kept"}}`, `{` + draft4 + `"properties":{"id":{"title":"kept"}}}`} {
		assert.Contains(t, string(sifted(offered(t, "t", "", schema)).tools[0].Schema), "kept")
	}
}

func FuzzSchema(f *testing.F) {
	const secret = "hunter2-token"
	for _, schema := range []string{
		`{}`, `null`, `{"type":["object"]}`, `{"$ref":"#"}`, `{"$ref":"other.json"}`,
		`{"type":"object","required":["a"],"properties":{"a":{"type":"string","pattern":"^(?!y)","description":"b\u202ec ` + secret + `"}}}`,
		`{"properties":{"a":{"enum":["x",1,null],"default":"` + secret + `"},"b":{"$ref":"#"}},"additionalProperties":false}`,
		`{"$defs":{"a/b":{"items":{"$ref":"#/$defs/a~1b"}}},"anyOf":[{"$ref":"#/%24defs/a~1b"},{"not":{"$ref":"#/anyOf/0"}}]}`,
		`{"if":{"required":["a"]},"then":{"minProperties":2},"dependentSchemas":{"a":{"$dynamicRef":"#/then"}},"unevaluatedProperties":false}`,
		`{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"properties":{"a":{"$recursiveRef":"#"}}}`,
		`{"patternProperties":{"^a":{"multipleOf":0.1,"maximum":1e308}},"propertyNames":{"maxLength":3}}`,
		rebased("", `"$id":"urn:other"`, 2), rebased(draft4, `"id":"urn:other"`, 2),
	} {
		f.Add(schema, `{"a":"x","b":{"a":[1.5]}}`)
	}
	secrets := scrub.New()
	secrets.Add(secret)
	f.Fuzz(func(t *testing.T, text, args string) {
		var schema any
		if json.Unmarshal([]byte(text), &schema) != nil {
			return
		}
		before := digest(schema)
		vetted, err := vetSchema(schema, secrets)
		require.Equal(t, before, digest(schema), "the SDK's own copy was changed")
		if err != nil {
			return
		}
		assert.NotContains(t, string(vetted), secret)
		var root map[string]any
		require.NoError(t, json.Unmarshal(vetted, &root))
		assert.Equal(t, "object", root["type"])
		assert.IsType(t, root, root["properties"])
		assertVisible(t, root)
		if _, err := usable(t, vetted).Check(args); err != nil {
			assert.NotContains(t, err.Error(), "the tool's schema is faulty")
		}
	})
}

func assertVisible(t *testing.T, node any) {
	switch node := node.(type) {
	case string:
		assert.False(t, strings.ContainsFunc(node, hiddenInSchema), "%q", node)
	case []any:
		for _, item := range node {
			assertVisible(t, item)
		}
	case map[string]any:
		for key, value := range node {
			assertVisible(t, key)
			assertVisible(t, value)
		}
	}
}

func TestASchemaThatDoublesWithEachLevelCannotHangACheck(t *testing.T) {
	inObjects := func(levels int) string { return strings.Repeat(`{"a":`, levels) + `{}` + strings.Repeat(`}`, levels) }
	inLists := func(levels int) string {
		return `{"a":` + strings.Repeat(`[`, levels) + strings.Repeat(`]`, levels) + `}`
	}
	const again = `{"$ref":"#/definitions/twice"}`
	for descent, nested := range map[string]func(int) string{
		`"properties":{"a":` + again + `}`:         inObjects,
		`"patternProperties":{"^a":` + again + `}`: inObjects,
		`"additionalProperties":` + again:          inObjects,
		`"unevaluatedProperties":` + again:         inObjects,
		`"items":` + again:                         inLists,
		`"prefixItems":[` + again + `]`:            inLists,
		`"unevaluatedItems":` + again:              inLists,
		`"minContains":0,"contains":` + again:      inLists,
	} {
		c := sifted(offered(t, "t", "", `{"properties":{"a":`+again+`},"definitions":{"twice":{"allOf":[{`+descent+`},{`+descent+`}]}}}`))
		require.Empty(t, c.leftOut, descent)
		doubling := usable(t, c.tools[0].Schema)
		_, err := doubling.Check(nested(8))
		require.NoError(t, err, descent)
		_, err = doubling.Check(nested(60))
		assert.ErrorContains(t, err, "too many or nested too deep", descent)
	}
}

func TestALongListOfArgumentsIsStillChecked(t *testing.T) {
	c := sifted(offered(t, "t", "", `{"properties":{"rows":{"items":{"properties":{"n":{"anyOf":[{"type":"number"},{"type":"null"}]}}}}}}`))
	rows := `{"rows":[` + strings.Repeat(`{"n":1},`, 20_000)
	_, err := usable(t, c.tools[0].Schema).Check(rows + `{}]}`)
	require.NoError(t, err)
	_, err = usable(t, c.tools[0].Schema).Check(rows + `{"n":"x"}]}`)
	assert.ErrorContains(t, err, "do not match")
}
