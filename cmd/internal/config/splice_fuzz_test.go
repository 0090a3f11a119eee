package config

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	storetext "countersign/store/text"
)

// An editor may refuse a layout that it cannot edit, but it never changes another setting.
func FuzzEditsKeepTheRest(f *testing.F) {
	for _, seed := range []string{
		"", "a = 1 # kept", "[people.bob]\r\nrole = 'member'\r\n[model]\r\nname = \"\"\"x\n[people]\"\"\"", "people.bob.role = 'x'\npeople.eve.role = 'y'",
		"people = { bob = { telegram = 1, role = 'x' }, eve = {} }", "[people]\nbob = {\n  role = 'x', # why\n}", "[[rules]]\ntool = 'a'\n[People.\"bob\"]",
	} {
		f.Add(seed)
	}
	path := []string{"people", "bob", "role"}
	rest := func(t *testing.T, text string) []string {
		facts, err := meaning(text)
		require.NoError(t, err, "%q", text)
		return digest(slices.DeleteFunc(facts, func(f fact) bool { return within(f.path, path) }))
	}
	f.Fuzz(func(t *testing.T, file string) {
		text, err := storetext.FromFile([]byte(file))
		if err != nil {
			return
		}
		if _, err := meaning(text); err != nil {
			return
		}
		e := Editor{text: text}
		if e.Set(path[:2], path[2], "approver") == nil {
			require.Contains(t, e.text, `"approver"`)
		}
		require.Equal(t, rest(t, text), rest(t, e.text))
		if e.Remove(path...) == nil {
			facts, err := meaning(e.text)
			require.NoError(t, err)
			require.Equal(t, rest(t, text), digest(facts))
		}
	})
}
