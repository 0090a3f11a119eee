package telegram

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/channel/markup"
)

const smallTable = "host|load\n-|-:\ndb1|7"

func markdown(to channel.Place, text string) channel.Message {
	return channel.Message{To: to, Text: markup.Parse(text)}
}

func TestATableGoesAsARichMessage(t *testing.T) {
	srv, a := start(t)
	m := markdown(srv.Thread(), "# Load\n\nSee [***this***](https://example.com/a), @alice\n\n"+smallTable+"\n||9\n\n> ~~old~~\n\n```sh\nls\n```")
	m.Silent = true
	ref := mustSend(t, a, m)

	assert.Empty(t, srv.Requests("sendMessage"))
	assert.Equal(t, ref, srv.Posts(srv.Thread())[0].Ref)
	params := srv.Requests("sendRichMessage")[0].Params
	assert.Equal(t, "true", params["disable_notification"])
	cell := func(text, align string, header bool) string {
		return fmt.Sprintf(`{"text":%q,"align":%q,"valign":"top","is_header":%t}`, text, align, header)
	}
	assert.JSONEq(t, `{"skip_entity_detection":true,"blocks":[
		{"type":"heading","size":4,"text":[{"type":"bold","text":"Load"}]},
		{"type":"paragraph","text":["See ",
			{"type":"url","url":"https://example.com/a","text":{"type":"bold","text":{"type":"italic","text":"this"}}},
			", ",{"type":"code","text":"@alice"}]},
		{"type":"table","is_bordered":true,"cells":[
			[`+cell("host", "left", true)+`,`+cell("load", "right", true)+`],
			[`+cell("db1", "left", false)+`,`+cell("7", "right", false)+`],
			[`+cell("", "left", false)+`,`+cell("9", "right", false)+`]]},
		{"type":"blockquote","blocks":[{"type":"paragraph","text":[{"type":"strikethrough","text":"old"}]}]},
		{"type":"pre","language":"sh","text":"ls"}]}`, params["rich_message"])
}

func TestTextInATableStaysText(t *testing.T) {
	srv, a := start(t)
	mustSend(t, a, markdown(direct, "@alice|/stop\n-|-\n<b>&amp;lt;</b>|https://example.com/a\n[x](tg://user?id=1)|`a\\|b`"))
	got := srv.Messages(direct.Chat)[0]
	assert.Equal(t, "@alice | /stop\n<b>&lt;</b> | https://example.com/a\n[x](tg://user?id=1) | a|b", got.Text)
	assert.False(t, got.Pings || got.Previews)
	assert.Empty(t, got.Commands)
}

func TestSomeTablesStayCodeBlocks(t *testing.T) {
	srv, a := start(t)
	asCard, asStatus := card(direct), markdown(direct, smallTable)
	asCard.Text, asStatus.Status = asStatus.Text, true
	table := func(columns, rows int) channel.Message {
		row := strings.Repeat("|a", columns) + "|\n"
		return markdown(direct, row+strings.Repeat("|-", columns)+"|\n"+strings.Repeat(row, rows-1))
	}
	for name, c := range map[string]struct {
		m    channel.Message
		rich int
	}{
		"a card":           {asCard, 0},
		"a status message": {asStatus, 0},
		"code":             {markdown(direct, "```\n"+smallTable+"\n```"), 0},
		"most columns":     {table(20, 2), 1},
		"too many columns": {table(21, 2), 0},
		"most rows":        {table(1, 499), 1},
		"too many rows":    {table(1, 500), 0},
	} {
		rich, ordinary := len(srv.Requests("sendRichMessage")), len(srv.Requests("sendMessage"))
		mustSend(t, a, c.m)
		assert.Len(t, srv.Requests("sendRichMessage"), rich+c.rich, name)
		assert.Len(t, srv.Requests("sendMessage"), ordinary+1-c.rich, name)
	}
}

func TestARefusedTableGoesOnceAsACodeBlock(t *testing.T) {
	for name, spoil := range map[string]func(*servertest.Server){
		"no such method": func(s *servertest.Server) { s.RemoveMethods("sendRichMessage") },
		"a bare 404":     func(s *servertest.Server) { s.AnswerNext("sendRichMessage", http.StatusNotFound, "") },
		"refused": func(s *servertest.Server) {
			s.RefuseNext("sendRichMessage", http.StatusBadRequest, "Bad Request: RICH_MESSAGE_CONTENT_REQUIRED")
		},
	} {
		t.Run(name, func(t *testing.T) {
			srv, a := start(t)
			spoil(srv)
			mustSend(t, a, markdown(direct, smallTable))
			require.Len(t, srv.Posts(direct), 1)
			assert.Equal(t, "<pre>host | load\n-----+-----\ndb1  |    7</pre>", srv.Requests("sendMessage")[0].Params["text"])
		})
	}
}

func TestATableThatMayHaveArrivedIsNotSentAgain(t *testing.T) {
	srv, a := start(t)
	for _, c := range []struct {
		fault   channeltest.Fault
		failure channel.Failure
		code    string
	}{
		{channeltest.CutAfterPost, channel.Cut, "telegram-connection-cut"},
		{channeltest.Unavailable, channel.ServerError, "telegram-server-error"},
		{channeltest.RateLimit, channel.NotSent, "telegram-rate-limited"},
	} {
		srv.FailNextSend(c.fault)
		_, err := a.Send(t.Context(), markdown(direct, smallTable))
		requireFailure(t, srv, err, c.failure, c.code)
	}
	srv.AnswerNext("sendRichMessage", http.StatusOK, `{"ok":true,"result":"x"}`)
	_, err := a.Send(t.Context(), markdown(direct, smallTable))
	requireFailure(t, srv, err, channel.Cut, "telegram-unreadable-answer")
	assert.Empty(t, srv.Requests("sendMessage"))
	assert.Len(t, srv.Posts(direct), 1)
}

func TestALongTableArrivesWholeInParts(t *testing.T) {
	srv, a := start(t)
	want := []string{"name | note"}
	for i := range 300 {
		want = append(want, fmt.Sprintf("host%d | 备份 number %d is fine", i, i))
	}
	parts := markup.Split(markup.Parse(want[0]+"\n-|-\n"+strings.Join(want[1:], "\n")), fits)
	require.Greater(t, len(parts), 1)
	var got []string
	for i, part := range parts {
		mustSend(t, a, channel.Message{To: direct, Text: part})
		got = append(got, strings.Split(srv.Posts(direct)[i].Text, "\n")...)
		assert.Equal(t, i == 0, strings.Contains(srv.Requests("sendRichMessage")[i].Params["rich_message"], `"is_header":true`))
	}
	assert.Equal(t, want, got)
}

func TestAReplyToATableQuotesIt(t *testing.T) {
	srv, a := start(t)
	ref := mustSend(t, a, markdown(direct, smallTable))
	srv.Reply(direct, ref, "why?")
	assert.Equal(t, []channel.Quote{{Ref: ref, Account: "7000000001", Author: "Countersign", Text: "| host | load |\n| db1 | 7 |"}},
		listen(t, a).drained(srv)[0].Quotes)
}

func TestAnyScriptComesOutAsWritten(t *testing.T) {
	srv, a := start(t)
	texts := []string{
		"结论：服务正常，见/var/log和@alice。", "백업 완료", "می\u200cخواهم", "שלום \u200f(1)", "🧑\u200d💻 ☀\ufe0f 👍🏽 🇩🇪", "क्\u200dष",
		`\\nas\share\_old\*.bak`, "A) keep B) delete",
	}
	for i, text := range texts {
		plain := channel.Message{To: direct, Text: channel.Plain(text)}
		table := channel.Block{Kind: channel.CodeBlock, Spans: []span{{Text: text, Cell: channel.Cell{Row: 1, Column: 1}}}}
		mustSend(t, a, plain)
		srv.RefuseNext("sendMessage", http.StatusBadRequest, "Bad Request: can't parse entities: x")
		mustSend(t, a, plain)
		mustSend(t, a, channel.Message{To: direct, Text: append(channel.Plain(text), table)})
		require.NoError(t, a.Draft(t.Context(), plain))

		posts := srv.Posts(direct)[3*i:]
		assert.Equal(t, []string{text, text, text + "\n\n" + text}, []string{posts[0].Text, posts[1].Text, posts[2].Text})
	}
	assert.Equal(t, texts, srv.Drafted(direct))
	assert.Len(t, srv.Requests("sendRichMessage"), len(texts))
}
