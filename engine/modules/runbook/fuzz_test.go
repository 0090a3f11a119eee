package runbook

import (
	"strconv"
	"strings"
	"testing"
	"unicode"

	"countersign/store/refusal"
	"countersign/store/text"

	"github.com/stretchr/testify/require"
)

// FuzzArguments takes the text as a person types it, and as a model's JSON.
func FuzzArguments(f *testing.F) {
	for _, seed := range []string{
		"", "service=NGINX note=x", `note="a b" service=nginx lines=7`, "service=nginx note=“{lines}”", "service=nginx note=-rf", "service=nginx note=x lines=010",
		"note=a note=b", "note='a\nb' service=nginx", `{"service":"nginx","note":"$(id); x","lines":1e1}`, `{"service":"nginx","note":7,"lines":"3"}`, `{"note":["a"]}`,
		"service=nginx note=0\x9d",
	} {
		f.Add(seed)
	}
	book := Runbook{Command: []string{"show", "{service}", "{note}", "--lines={lines}", "{other}"}, Params: map[string]Param{
		"service": {OneOf: []string{"nginx", "postgresql"}}, "note": {Pattern: "(?s).+"}, "lines": {Min: 1, Max: new(int64(100)), Default: "10"},
	}}
	check := func(t *testing.T, argv []string) {
		require.Len(t, argv, len(book.Command), "a value stays inside one argument")
		require.Equal(t, []string{"show", "{other}"}, []string{argv[0], argv[4]})
		require.Contains(t, book.Params["service"].OneOf, argv[1])
		require.NotContains(t, "-+@", argv[2][:1], "a value cannot pass for an option")
		require.Regexp(t, `^--lines=([1-9]\d?|100)$`, argv[3])
		shown := text.Command(argv)
		require.False(t, strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) }), "the card hides nothing")
		note := strings.TrimSuffix(strings.TrimPrefix(shown, "show "+argv[1]+" "), " "+argv[3]+" {other}")
		if unquoted, err := strconv.Unquote(note); err == nil {
			note = unquoted
		}
		require.Equal(t, argv[2], note, "the card shows what runs")
	}
	f.Fuzz(func(t *testing.T, text string) {
		if argv, err := book.argvOf([]byte(text)); err == nil {
			check(t, argv)
		}
		var argv []string
		args, err := book.Typed(text)
		if err == nil {
			argv, err = book.argvOf(args)
		}
		if err != nil {
			require.True(t, refusal.Is(err), err)
			return
		}
		check(t, argv)
		require.Contains(t, text, argv[2], "a value is kept as typed")
	})
}
