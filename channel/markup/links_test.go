package markup_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/channel/markup"
)

// onScreen returns what a messenger shows that hides each link behind its label.
func onScreen(t channel.Text) string {
	var shown strings.Builder
	for _, block := range t {
		for _, span := range block.Spans {
			shown.WriteString(span.Text)
		}
	}
	return shown.String()
}

func TestLabelThatCouldPassForAnAddressIsFollowedByTheTrueOne(t *testing.T) {
	const evil = "https://evil.example"
	for _, form := range []string{
		"[https://bank.example](URL)", "[bank.example](URL)", "[Log in at www.bank.example now](URL)", "[help@bank.example](URL)",
		"[10.0.0.1](URL)", "[**bank**.example](URL)", "[`bank.example`](URL)", "![bank.example](URL)", "[<https://bank.example>](URL)",
		"[bank\u2024example](URL)", "[bank。example](URL)", "[bank\uA4F8example](URL)", "[bank.\u200bexample](URL)", "[bank.\u200aexample](URL)",
		"[bank&#46;example](URL)", "[банк.рф](URL)", "[http://intranet](URL)",
		"[bank](URL).[example](URL)", "https&#58;//[bank](URL).example", "bank.example/[evil.example](URL)", "[evil.example](URL).bank.example",
		"[evil.exam](URL)", "> [bank.example](URL)", "# [bank.example](URL)", "- [bank.example](URL)",
	} {
		text := markup.Parse(strings.ReplaceAll(form, "URL", evil))
		assert.Contains(t, onScreen(text), "("+evil+")", form)
		for _, span := range text[0].Spans {
			assert.True(t, span.Link == "" || span.Link == span.Text, "%s: %+v", form, span)
		}
	}
	assert.NotContains(t, onScreen(markup.Parse("\u202e https://evil.example/elpmaxe.knab")), "\u202e")
}

func TestHonestLinksStayShort(t *testing.T) {
	for markdown, shown := range map[string]string{
		"See [the team's run-book](https://wiki.example/a).":          "See the team's run-book.",
		"[Read this. Then that!](https://wiki.example/a)":             "Read this. Then that!",
		"([wiki.example](https://wiki.example/a/b)), or":              "(wiki.example), or",
		"At https://wiki.example/a, www.wiki.example or a@b.example.": "At https://wiki.example/a, www.wiki.example or a@b.example.",
		"详见：<https://wiki.example/a>。谢谢":                              "详见：https://wiki.example/a。谢谢",
		"[报告](https://wiki.example/a)":                                "报告",
	} {
		assert.Equal(t, shown, onScreen(markup.Parse(markdown)))
	}
}
