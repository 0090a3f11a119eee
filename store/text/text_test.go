package text_test

import (
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"countersign/store/text"
)

func TestDurations(t *testing.T) {
	for content, want := range map[string]time.Duration{
		"1s": time.Second, "90s": 90 * time.Second, "2H": 2 * time.Hour, "7d": 168 * time.Hour,
		"1d 12h": 36 * time.Hour, "1.5d": 36 * time.Hour, " 1h 30m ": 90 * time.Minute,
	} {
		got, err := text.ParseDuration(content)
		assert.NoError(t, err, content)
		assert.Equal(t, want, got, content)
	}
	for _, content := range []string{"", "5", "0s", "500ms", "-1h", "1d-1h", "soon", "2 hours", "9999d", "d", "1 30m"} {
		_, err := text.ParseDuration(content)
		assert.Error(t, err, content)
	}
	assert.Equal(t, "2h 5m", text.Duration(2*time.Hour+5*time.Minute+3*time.Second))
	assert.Equal(t, "3d", text.Duration(72*time.Hour+time.Minute))
	assert.Equal(t, "0s", text.Duration(-time.Second))
}

func TestSuggest(t *testing.T) {
	choices := []string{"ops", "research", "expire_after"}
	assert.Equal(t, `did you mean "research"?`, text.Suggest("Reserch", choices))
	assert.Equal(t, `did you mean "ops"?`, text.Suggest("osp", choices))
	assert.Equal(t, `did you mean "expire_after"?`, text.Suggest("expire", choices))
	assert.Equal(t, "choose from ops, research, expire_after", text.Suggest("billing", choices))
}

func TestShortenKeepsCharactersWhole(t *testing.T) {
	assert.Equal(t, "äö…", text.Shorten("äöüß", 3))
	assert.Equal(t, "äöü", text.Shorten("äöü", 3))
	assert.Equal(t, "a b", text.Line(" a\n\tb ", 9))
	for _, character := range []string{"☀\uFE0F", "🧑\u200D💻", "👍🏽", "🇩🇪", "e\u0301", "\u1112\u1161\u11AB", "क्षि"} {
		size := utf8.RuneCountInString(character)
		assert.Equal(t, "a"+character, text.Line("a"+character, size+1))
		assert.Equal(t, "a"+character+"…", text.Line("a"+character+"bc", size+2))
		assert.Equal(t, "a…", text.Line("a"+character+"bc", size+1))
	}
	assert.Equal(t, "می\u200Cخ…", text.Line("می\u200Cخواهم", 5))
	assert.Equal(t, "می…", text.Line("می\u200Cخواهم", 4))
}

func TestASentenceKeepsTheSpellingOfAnID(t *testing.T) {
	assert.Equal(t, "p1 is done.", text.Sentence("p1 is done"))
	assert.Equal(t, "Proposal p1 is done.", text.Sentence("proposal p1 is done"))
}
