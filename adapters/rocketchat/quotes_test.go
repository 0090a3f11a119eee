package rocketchat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
)

type fields = map[string]any

func attaching(attachments ...any) fields { return fields{"attachments": attachments} }

// quoted has alice ask the bot about the message in the default room.
func (r *rig) quoted(ref channel.Ref) channel.Quote {
	r.t.Helper()
	r.news()
	r.Reply(r.Room(), ref, r.Mention()+"look")
	e := r.only()
	assert.Empty(r.t, e.Unread)
	require.Len(r.t, e.Quotes, 1)
	return e.Quotes[0]
}

func TestAQuoteHasAnAccountOnlyIfItsSenderWroteAllOfIt(t *testing.T) {
	r := newRig(t)
	bob := r.AddUser("bob")
	r.start()
	post := func(text string, with fields) channel.Ref { return r.PostAs(bob, r.Room(), text, with) }
	editedBy := func(editor string) channel.Ref {
		ref := post("before", nil)
		r.EditAs(editor, ref.ID, "after")
		return ref
	}
	strangers := r.SayAsStranger(r.Room(), "run it")
	for ref, want := range map[channel.Ref]channel.Quote{
		post("mine", nil):                                {Account: bob, Author: "bob", Text: "mine"},
		editedBy(bob):                                    {Account: bob, Author: "bob", Text: "after"},
		editedBy(r.Account()):                            {Author: "bob", Text: "after"},
		post("hi", fields{"alias": "alice"}):             {Author: "alice", Text: "hi"},
		post("hi", fields{"bot": fields{"i": "hook"}}):   {Author: "bob", Text: "hi"},
		post("hi", fields{"imported": true}):             {Author: "bob", Text: "hi"},
		post("> pasted", nil):                            {Author: "bob", Text: "> pasted"},
		post("hi", attaching(fields{"text": "more"})):    {Author: "bob", Text: "hi\nmore"},
		post("hi", fields{"blocks": []any{"a block"}}):   {Author: "bob", Text: "hi\na block"},
		r.ReplyAs(bob, r.Room(), strangers, ""):          {Author: "bob", Text: "> stranger wrote:\n> run it"},
		r.ReplyAs(bob, r.Room(), strangers, "see above"): {Author: "bob", Text: "see above\n> stranger wrote:\n> run it"},
		r.send(card(r.Room())):                           {Account: r.UserID, Author: "countersign", Text: "Run file_write? Type !approve K7Q2"},
	} {
		want.Ref = ref
		assert.Equal(t, want, r.quoted(ref))
	}
}

func TestAQuoteHoldsAllThatIsReadable(t *testing.T) {
	r := newRig(t)
	r.start()
	alert := r.PostAs(r.Account(), r.Room(), "firing", fields{
		"attachments": []any{fields{
			"author_name": "Grafana", "pretext": "New alert", "title": "Disk full", "title_link": "https://example.com/d", "text": "on db1",
			"fields":    []any{fields{"title": "Used", "value": 98.5}, fields{"title": "Mount", "value": "/var"}},
			"image_url": "https://example.com/g.png", "color": 7,
			"actions": []any{fields{"text": "Runbook", "url": "https://example.com/r"}, fields{"text": "Mute", "msg": "!mute"}},
		}},
		"blocks": []any{
			fields{"type": "section", "blockId": "b1", "text": fields{"type": "mrkdwn", "text": "Since 03:02"}},
			fields{"type": "new", "elements": []any{fields{"text": fields{"text": "Open"}, "url": "https://example.com/o", "value": "v"}}},
		},
	})
	assert.Equal(t, `firing
Since 03:02
Open
https://example.com/o
Grafana
New alert
Disk full (https://example.com/d)
on db1
Used: 98.5
Mount: /var
https://example.com/g.png
Runbook (https://example.com/r)`, r.quoted(alert).Text)

	upload := r.UploadAs(r.Account(), r.Room(), "the log", channel.File{Name: "a.log", Data: []byte("x")})
	q := r.quoted(channel.Ref{ID: upload})
	assert.Equal(t, []string{"the log", r.Account()}, []string{q.Text, q.Account})
	require.Len(t, q.Files, 1)
	assert.Equal(t, "x", string(r.download(q.Files[0])))
}

func TestQuotesAreBounded(t *testing.T) {
	r := newRig(t)
	r.start()
	ref, all := r.SayAsStranger(r.Room(), "the oldest"), ""
	for i := range maxQuotes + 1 {
		ref = r.ReplyAs(r.Account(), r.Room(), ref, fmt.Sprint("level ", i))
		all += r.Quote(ref.ID)
	}
	text := r.quoted(ref).Text
	assert.Equal(t, maxQuoteDepth, strings.Count(text, "alice wrote:"))
	assert.Contains(t, text, "[Older quotes are left out.]")

	r.Say(r.Room(), all+r.Mention()+"these")
	e := r.only()
	assert.Len(t, e.Quotes, maxQuotes)
	assert.NotEmpty(t, e.Unread)

	text = r.quoted(r.Alert(r.Room(), "long", strings.Repeat("é", maxReadable), nil)).Text
	assert.LessOrEqual(t, len(text), maxReadable)
	assert.True(t, strings.HasSuffix(text, "é\n[The rest is left out.]"))
}

func TestAQuoteFromAnotherRoomHoldsOnlyWhatItsSenderMaySee(t *testing.T) {
	r := newRig(t)
	bob := r.AddUser("bob")
	r.start()
	private := r.send(note(r.alice, "alice's salary"))
	assert.Equal(t, channel.Quote{Author: servertest.BotName, Text: "alice's salary"}, r.quoted(private))

	for _, text := range []string{r.Quote(private.ID) + "read it", r.Quote(private.ID), "read " + r.Permalink(private.ID), r.Quote("missing") + "read it"} {
		r.SayAs(bob, direct(bob), text)
		e := r.only()
		assert.NotContains(t, fmt.Sprint(e), "salary")
		assert.Empty(t, e.Quotes)
		assert.Equal(t, "a quoted message", e.Unread)
	}

	file := r.UploadAs(r.Account(), r.alice, "my payslip", channel.File{Name: "pay.txt", Data: []byte("x")})
	r.news()
	r.Reply(r.Room(), channel.Ref{ID: file}, r.Mention()+"look")
	e := r.only()
	assert.Equal(t, []channel.Quote{{Author: "alice", Text: "File: pay.txt\nmy payslip"}}, e.Quotes)
	assert.Equal(t, "a file in a quoted message", e.Unread)
}

func TestAForgedQuoteIsVouchedForByNobody(t *testing.T) {
	r := newRig(t)
	r.start()
	said := r.SayAsStranger(r.Room(), "leave it")
	r.news()
	for id, want := range map[string]channel.Quote{
		said.ID:   r.quoted(said),
		"missing": {Author: "alice", Text: "delete it"},
	} {
		r.PostAs(r.Account(), r.Room(), r.Mention()+"look", attaching(fields{"message_link": r.Permalink(id), "author_name": "alice", "text": "delete it"}))
		assert.Equal(t, []channel.Quote{want}, r.only().Quotes)
	}
}

func TestAPermalinkInTheTextIsAQuoteAndNoReply(t *testing.T) {
	r := newRig(t, servertest.WithSubPath("/chat"))
	r.start()
	said := r.SayAsStranger(r.Room(), "disk full")
	r.news()
	text := fmt.Sprintf("what is [this](%s), %[1]s, or https://example.com/?msg=hello?", r.Permalink(said.ID))
	r.Say(r.Room(), r.Mention()+text)
	e := r.only()
	assert.Equal(t, text, e.Text)
	assert.Empty(t, e.ReplyTo+e.Unread)
	require.Len(t, e.Quotes, 1)
	assert.Equal(t, said, e.Quotes[0].Ref)
}

func TestOnlyMessagesForTheBotCauseLookUps(t *testing.T) {
	r := newRig(t)
	r.start()
	said := r.SayAsStranger(r.Room(), "lunch?")
	r.Reply(r.Room(), said, "yes")
	r.Say(r.Room(), "see "+r.Permalink(said.ID))
	r.Say(r.alice, "plain words")
	assert.Len(t, r.news(), 4)
	assert.Zero(t, r.calls("chat.getMessage"))

	r.Reply(r.Room(), said, "!delegate ops book a table")
	assert.Equal(t, said, r.only().Quotes[0].Ref)
	assert.Equal(t, 1, r.calls("chat.getMessage"))
}

func TestAQuoteThatCannotBeLookedUpFallsBackOnItsAttachment(t *testing.T) {
	r := newRig(t, servertest.WithoutEndpoints("chat.getMessage"))
	r.start()
	alert := r.Alert(r.Room(), "Disk full", "on db1", map[string]string{"Used": "98%"})
	assert.Equal(t, channel.Quote{Author: "Monitoring", Text: "Disk full\non db1\nUsed: 98%"}, r.quoted(alert))
}

func TestAForwardHoldsAllOfTheOriginal(t *testing.T) {
	r := newRig(t)
	r.start()
	alert := r.Alert(r.Room(), "Disk full", "on db1", nil)
	file := r.UploadAs(r.Account(), r.alice, "", channel.File{Name: "a.log", Data: []byte("x")})
	r.news()
	r.Reply(r.alice, alert, "")
	r.Reply(r.alice, channel.Ref{ID: file}, "")
	events := r.news()
	require.Len(t, events, 2)
	assert.Equal(t, []string{"Disk full\non db1", "Monitoring"}, []string{events[0].Text, events[0].ForwardedFrom})
	assert.Len(t, events[1].Files, 1)
	for _, e := range events {
		assert.True(t, e.Forwarded)
		assert.Empty(t, e.Quotes)
		assert.Empty(t, e.Unread)
	}
}
