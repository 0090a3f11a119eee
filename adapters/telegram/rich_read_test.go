package telegram

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func rich(blocks string) string { return `"rich_message":{"blocks":[` + blocks + `]}` }

func richParagraph(text string) string { return `{"type":"paragraph","text":` + text + `}` }

func TestRichMessagesAreFlattened(t *testing.T) {
	stop := richParagraph(`"/stop"`)
	for blocks, want := range map[string]string{
		`{"type":"heading","size":1,"text":"A"},{"type":"anchor","name":"x"},{"type":"divider"},{"type":"footer","text":"b"}`:    "# A\n\n---\n\nb",
		richParagraph(`["a ",{"type":"url","url":"https://example.com","text":{"type":"bold","text":["b"]}},{"type":"anchor"}]`): "a b (https://example.com)",
		richParagraph(`[{"type":"custom_emoji","alternative_text":"👍"},{"type":"mathematical_expression","expression":"x^2"}]`):  "👍x^2",
		richParagraph(`[{"type":"strikethrough","text":"no"},{"type":"a_new_style","text":" yes"}]`):                             "~~no~~ yes",
		richParagraph(`{"type":"email_address","text":"us","email_address":"ops@example.com"}`):                                  "us (ops@example.com)",
		stop: "/stop",
		`{"type":"pre","language":"sh","text":"/stop"}`:                            "```sh\n/stop\n```",
		`{"type":"blockquote","blocks":[` + stop + `,` + stop + `],"credit":"me"}`: "> /stop\n> \n> /stop\nme",
		`{"type":"expandable_blockquote","text":"/stop"}`:                          "> /stop",
		`{"type":"pullquote","text":"/stop"}`:                                      "> /stop",
		`{"type":"mathematical_expression","expression":"a/b"}`:                    "$$a/b$$",
		`{"type":"details","summary":"More","blocks":[` + stop + `]}`:              "More\n/stop",
		`{"type":"list","items":[{"label":"1.","blocks":[` + stop + `,{"type":"list","items":[
			{"has_checkbox":true,"is_checked":true,"blocks":[` + stop + `]}]}]}]}`: "1. /stop\n  - [x] /stop",
		`{"type":"table","caption":"Load","cells":[[{"text":"/stop"},{"text":"a|b\nc"}],[{},{"text":["7"]}]]}`:          "| /stop | a\\|b c |\n|  | 7 |\nLoad",
		`{"type":"map","location":{"latitude":1,"longitude":2},"caption":{"text":"Here","credit":"me"}}`:                "Location: latitude 1, longitude 2\nHere\nme",
		`{"type":"buttons","buttons":[{"text":"Open","url":"https://example.com"},{"text":"Ack","callback_data":"x"}]}`: "[Open (https://example.com)] [Ack]",
		`{"type":"callout","text":"/stop"}`: "[callout] /stop",
	} {
		assertEvents(t, "message", map[string]event{rich(blocks): {Text: want}})
	}
}

func TestRichMessagesHaveFilesMentionsAndGaps(t *testing.T) {
	const hologram = `content of the kind "hologram"`
	assertEvents(t, "message", map[string]event{
		rich(`{"type":"collage","caption":{"text":"Both"},"blocks":[
			{"type":"photo","photo":[{"file_id":"p"}]},{"type":"voice_note","voice_note":{"file_id":"v","duration":2}}]}`): {
			Text: "[file: photo.jpg]\n\n[file: voice.ogg]\nBoth",
			Files: []attachment{
				{ID: "p", Name: "photo.jpg", Type: "image/jpeg"}, {ID: "v", Name: "voice.ogg", Type: "audio/ogg", Voice: true, Seconds: 2},
			},
		},
		rich(richParagraph(`["ask ",{"type":"mention","text":"@Bot"}]`)):            {Text: "ask @Bot", Addressed: true},
		rich(richParagraph(`["ask ",{"type":"mention","text":"@bot2"}]`)):           {Text: "ask @bot2"},
		rich(richParagraph(`{"type":"text_mention","text":"you","user":{"id":7}}`)): {Text: "you", Addressed: true},
		rich(richParagraph(`"a"`) + `,{"type":"hologram"}`):                         {Text: "a\n\n[not read: " + hologram + "]", Unread: hologram},
		rich(richParagraph(`["a",{"type":"hologram"}]`)):                            {Text: "a[not read: " + hologram + "]", Unread: hologram},
		rich(`{"type":"list","items":7},` + richParagraph(`"a"`)):                   {Text: "a", Unread: "a part of the formatted message"},
		rich(""): {Unread: unknownKind},
	})
}

func TestNestingIsFollowedAsFarAsTelegramAllows(t *testing.T) {
	for _, nest := range []func(int) string{
		func(n int) string {
			return richParagraph(strings.Repeat(`[{"type":"bold","text":`, n) + `"core"` + strings.Repeat(`}]`, n))
		},
		func(n int) string {
			return strings.Repeat(`{"type":"list","items":[{"blocks":[`, n) + richParagraph(`"core"`) + strings.Repeat(`]}]}`, n)
		},
	} {
		e, _ := eventOf(t, "message", rich(nest(16)))
		assert.Contains(t, e.Text, "core")
		assert.Empty(t, e.Unread)
		e, _ = eventOf(t, "message", rich(nest(1000)))
		assert.NotContains(t, e.Text, "core")
		assert.Equal(t, "deeply nested text", e.Unread)
	}
}
