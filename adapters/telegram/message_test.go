package telegram

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

type (
	event      = channel.Event
	attachment = channel.Attachment
)

// eventOf returns what an update of that kind means, whose message is from account 5 in a group and has these
// fields too. It clears what all such events share.
func eventOf(t *testing.T, kind, fields string) (event, bool) {
	t.Helper()
	u, _ := decodeUpdate(fmt.Appendf(nil, `{"update_id":1,%q:{"message_id":9,"from":{"id":5},"chat":{"id":-1,"type":"group"},%s}}`, kind, fields))
	require.NotZero(t, u.ID, "not JSON: %s", fields)
	e, ok := u.event(identity{id: 7, name: "bot"})
	if ok {
		require.Equal(t, []any{channel.Posted, "5", channel.Ref{Chat: "-1", ID: "9"}}, []any{e.Kind, e.Account, e.Ref})
	}
	e.ID, e.Kind, e.Account, e.Ref, e.Place = "", "", "", channel.Ref{}, channel.Place{}
	return e, ok
}

func assertEvents(t *testing.T, kind string, cases map[string]event) {
	t.Helper()
	for fields, want := range cases {
		got, ok := eventOf(t, kind, fields)
		assert.True(t, ok, fields)
		assert.Equal(t, want, got, fields)
	}
}

func link(offset, length int, address string) string {
	return fmt.Sprintf(`{"type":"text_link","offset":%d,"length":%d,"url":%q}`, offset, length, address)
}

func TestHiddenLinksKeepTheirAddress(t *testing.T) {
	const a, b = "https://example.com/a", "https://example.com/b"
	assertEvents(t, "message", map[string]event{
		`"text":"😀 this or that","entities":[` + link(11, 4, b) + `,` + link(3, 4, a) + `]`: {Text: "😀 this (" + a + ") or that (" + b + ")"},
		`"caption":"见这里。","caption_entities":[` + link(1, 2, a) + `]`:                       {Text: "见这里 (" + a + ")。"},
		`"text":"one link","entities":[` + link(0, 4, a) + `,` + link(4, 4, a) + `]`:        {Text: "one link (" + a + ")"},
		`"text":"` + a + `","entities":[` + link(0, len(a), a) + `]`:                        {Text: a},
		`"text":"` + a + `","entities":[` + link(0, len(a), b) + `]`:                        {Text: a + " (" + b + ")"},
		`"text":"hi","entities":[` + link(1, 5, a) + `,` + link(-1, 1, a) + `]`:             {Text: "hi"},
		`"text":"@bot read it","entities":[` + link(10, 2, a) + `]`:                         {Text: "read it (" + a + ")", Addressed: true},
	})
}

func TestAQuotationOrACodeBlockIsNoCommand(t *testing.T) {
	assertEvents(t, "message", map[string]event{
		`"text":"/stop","entities":[{"type":"blockquote","length":5}]`:                                         {Text: "> /stop"},
		`"text":"approve K7Q2","entities":[{"type":"pre","length":12}]`:                                        {Text: "> approve K7Q2"},
		`"text":"@bot\n/stop","entities":[{"type":"pre","offset":5,"length":5},{"type":"mention","length":4}]`: {Text: "> @bot\n/stop", Addressed: true},
		`"text":"/approve K7Q2","entities":[{"type":"code","length":13}]`:                                      {Text: "/approve K7Q2"},
		`"text":"/task x","entities":[{"type":"expandable_blockquote","offset":6,"length":1}]`:                 {Text: "/task x"},
	})
}

func TestForwardsNameTheirOrigin(t *testing.T) {
	for origin, want := range map[string]string{
		`"forward_origin":{"type":"user","sender_user":{"id":8,"first_name":"First","last_name":"Last"}}`: "First Last",
		`"forward_origin":{"type":"hidden_user","sender_user_name":"Hidden"}`:                             "Hidden",
		`"forward_origin":{"type":"chat","sender_chat":{"id":-8,"title":"A group"}}`:                      "A group",
		`"forward_origin":{"type":"channel","chat":{"id":-8,"title":"A channel"}},"forward_from_chat":{}`: "A channel",
		`"forward_origin":{"type":"a_new_type"}`:                                                          "",
		`"via_bot":{"id":8,"is_bot":true,"username":"gif"}`:                                               "@gif",
	} {
		assertEvents(t, "message", map[string]event{`"text":"hi",` + origin: {Text: "hi", Forwarded: true, ForwardedFrom: want}})
	}
}

func TestOtherContentIsPutIntoWordsOrFiles(t *testing.T) {
	const here = `"location":{"latitude":52.52,"longitude":-0.00001`
	assertEvents(t, "message", map[string]event{
		here + `}`:                   {Text: "Location: latitude 52.52, longitude -0.00001"},
		here + `,"live_period":900}`: {Text: "Live location, whose later moves are not reported: latitude 52.52, longitude -0.00001"},
		here + `},"venue":{"title":"Depot","address":"Dock 4",` + here + `}}`:                           {Text: "Place: Depot, Dock 4 (latitude 52.52, longitude -0.00001)"},
		`"contact":{"first_name":"Front","last_name":"Desk","phone_number":"+15550100"}`:                {Text: "Contact: Front Desk, +15550100"},
		`"poll":{"question":"When?","options":[{"text":"Now","voter_count":2},{"text":"Later"}]}`:       {Text: "Poll: When?\n- Now (votes: 2)\n- Later"},
		`"checklist":{"title":"Deploy","tasks":[{"text":"Build","completion_date":1},{"text":"Ship"}]}`: {Text: "Checklist: Deploy\n- [x] Build\n- [ ] Ship"},
		`"dice":{"emoji":"🎲","value":4}`:                                                                {Text: "Dice: 🎲 shows 4"},
		`"sticker":{"file_id":"f","emoji":"👍"}`:                                                         {Text: "Sticker: 👍"},
		`"voice":{"file_id":"f","duration":12,"file_size":3}`: {
			Files: []attachment{{ID: "f", Name: "voice.ogg", Type: "audio/ogg", Size: 3, Voice: true, Seconds: 12}},
		},
		`"audio":{"file_id":"f","duration":12}`:                  {Files: []attachment{{ID: "f", Name: "audio"}}},
		`"video_note":{"file_id":"f","duration":12}`:             {Files: []attachment{{ID: "f", Name: "video.mp4", Type: "video/mp4"}}},
		`"animation":{"file_id":"f"},"document":{"file_id":"f"}`: {Files: []attachment{{ID: "f", Name: "animation.mp4", Type: "video/mp4"}}},
		`"live_photo":{"file_id":"v","photo":[{"file_id":"f"}]},"media_group_id":"31"`: {
			Files: []attachment{{ID: "f", Name: "photo.jpg", Type: "image/jpeg"}}, Album: "31",
		},
	})
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	const hologram, damaged = `content of the kind "hologram"`, "a message in an unexpected format"
	assertEvents(t, "message", map[string]event{
		`"sticker":{"file_id":"f"}`:        {Unread: "a sticker"},
		`"story":{"id":1}`:                 {Unread: "a story"},
		`"caption":"look","paid_media":{}`: {Text: "look", Unread: "paid media"},
		`"hologram":{}`:                    {Unread: hologram},
		`"text":"look","hologram": [1]`:    {Text: "look", Unread: hologram},
		`"is_hologram":true`:               {Unread: unknownKind},
		`"text":"hi","a_new_detail":"{x}"`: {Text: "hi"},
		`"text":7`:                         {Unread: damaged},
		`"text":"@bot /stop","entities":7`: {Unread: damaged, Addressed: true},
	})
}

func TestALongTextMayBeAPiece(t *testing.T) {
	for name, c := range map[string]struct {
		text, end  string
		unfinished bool
	}{
		"short":                {strings.Repeat("a", 2047), "", false},
		"cut at a boundary":    {strings.Repeat("a", 2048), "\n", true},
		"just under the limit": {strings.Repeat("a", 4095), "\n", true},
		"cut at the limit":     {strings.Repeat("a", 4096), "", true},
		"the limit in units":   {strings.Repeat("😀", 2048), "", true},
		"the limit in letters": {strings.Repeat("😀", 4096), "", true},
	} {
		e, _ := eventOf(t, "message", `"text":"`+c.text+`"`)
		assert.Equal(t, c.end, strings.TrimPrefix(e.Text, c.text), name)
		assert.Equal(t, c.unfinished, e.Unfinished, name)
		edit, _ := eventOf(t, "edited_message", `"text":"`+c.text+`"`)
		assert.True(t, edit.Text == e.Text && !edit.Unfinished, "%s: an edit that changes nothing reads the same", name)
	}
	long := strings.Repeat("a", 4096)
	for _, fields := range []string{`"caption":"` + long + `"`, `"forward_origin":{},"text":"` + long + `"`} {
		e, _ := eventOf(t, "message", fields)
		assert.False(t, e.Unfinished, "no app cuts %.20s", fields)
	}
	e, _ := eventOf(t, "message", `"text":"/task@bot `+long[10:]+`"`)
	assert.True(t, e.Unfinished && !strings.HasSuffix(e.Text, "\n"), "the length counts as it was sent")
}

func TestEdits(t *testing.T) {
	assertEvents(t, "edited_message", map[string]event{
		`"text":"new","date":10,"edit_date":20`:  {Text: "new", Edited: true, EditedBySender: true, SentAt: time.Unix(20, 0)},
		`"caption":"new","media_group_id":"31"`:  {Text: "new", Edited: true, EditedBySender: true},
		`"text":"new","via_bot":{"id":8}`:        {Text: "new", Edited: true, Forwarded: true},
		`"checklist":{"title":"Open to others"}`: {Text: "Checklist: Open to others", Edited: true},
		`"text":7`:                               {Unread: "a message in an unexpected format", Edited: true, EditedBySender: true},
	})
	for _, fields := range []string{`"location":{"latitude":1,"live_period":900}`, `"location":{"latitude":1}`, `"widget":{}`, `"text":"/stop@other"`} {
		_, ok := eventOf(t, "edited_message", fields)
		assert.False(t, ok, fields)
	}
}

func TestQuotes(t *testing.T) {
	ref := channel.Ref{Chat: "-1", ID: "3"}
	reply := func(fields string) string {
		return `"reply_to_message":{"message_id":3,"chat":{"id":-1},` + fields + `}`
	}
	const person = `"from":{"id":6,"first_name":"Six"},`
	photo := []attachment{{ID: "f", Name: "photo.jpg", Type: "image/jpeg"}}
	for fields, want := range map[string]channel.Quote{
		reply(person+`"text":"a b"`) + `,"quote":{"text":"b"}`: {Ref: ref, Account: "6", Author: "Six", Text: "a b", Part: "b"},
		reply(person + `"photo":[{"file_id":"f"}],"caption":"a","caption_entities":[` + link(0, 1, "https://example.com") + `]`): {
			Ref: ref, Account: "6", Author: "Six", Text: "a (https://example.com)", Files: photo,
		},
		reply(person + `"location":{"latitude":1,"longitude":2}`):                    {Ref: ref, Account: "6", Author: "Six", Text: "Location: latitude 1, longitude 2"},
		reply(person + `"rich_message":{"blocks":[{"type":"heading","text":"a"}]}`):  {Ref: ref, Account: "6", Author: "Six", Text: "# a"},
		reply(person + `"hologram":{}`):                                              {Ref: ref, Account: "6", Author: "Six", Text: placeholder(unknownKind)},
		reply(person + `"text":"a","forward_origin":{"sender_user_name":"Hidden"}`):  {Ref: ref, Author: "Hidden", Text: "a"},
		reply(person + `"text":"a","via_bot":{"first_name":"Inline"}`):               {Ref: ref, Author: "Inline", Text: "a"},
		reply(person + `"checklist":{"title":"a"}`):                                  {Ref: ref, Author: "Six", Text: "Checklist: a"},
		reply(`"from":{"id":1087968824},"sender_chat":{"title":"Group"},"text":"a"`): {Ref: ref, Author: "Group", Text: "a"},
		reply(`"from":{"id":8,"is_bot":true,"first_name":"Alerts"},"text":"down","reply_markup":{"inline_keyboard":[[
			{"text":"Graph","url":"https://example.com"},{"text":"Ack","callback_data":"approve K7Q2"}]]}`): {
			Ref: ref, Author: "Alerts", Text: "down\nGraph (https://example.com)",
		},
		`"reply_to_message":{"message_id":3,"chat":{"id":-2},` + person + `"text":"a"}`: {Account: "6", Author: "Six", Text: "a"},
		`"external_reply":{"origin":{"sender_user":{"id":6,"first_name":"Six"}},"chat":{"id":-1},"message_id":3,"photo":[{"file_id":"f"}]},
			"quote":{"text":"b"},` + reply(`"forum_topic_created":{}`): {Author: "Six", Part: "b", Files: photo},
		`"reply_to_story":{"id":1}`: {Text: "[not read: a story]"},
	} {
		e, _ := eventOf(t, "message", `"text":"look",`+fields)
		assert.Equal(t, []channel.Quote{want}, e.Quotes, fields)
		assert.True(t, e.Text == "look" && e.Unread == "" && e.Files == nil && !e.Forwarded && !e.Addressed, "the reply is as it was: %+v", e)
	}
}

func TestADamagedMessageIsReportedAndConfirmed(t *testing.T) {
	srv, a := start(t)
	srv.Person().Post(direct, incoming{Text: "/stop", Fields: `{"entities":"x"}`})
	srv.Inject("callback_query", `{"id":7,"from":{"id":1001},"data":"approve K7Q2","message":{"message_id":1,"chat":{"id":1001}}}`)
	events := listen(t, a).drained(srv)
	require.Len(t, events, 1)
	assert.Equal(t, []any{"1001", "", "a message in an unexpected format", true}, []any{events[0].Account, events[0].Text, events[0].Unread, events[0].Addressed})
}
