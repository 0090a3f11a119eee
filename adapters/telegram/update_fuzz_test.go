package telegram

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func FuzzUpdate(f *testing.F) {
	const from = `"from":{"id":5},"chat":{"id":-1,"type":"supergroup"},`
	for _, seed := range []string{
		`{}`, `{"message":{` + from + `"text":"😀 @bot hi","entities":[{"type":"mention","offset":3,"length":4}]}}`,
		`{"message":{` + from + `"text":"/a@bot b","entities":[{"type":"mention","offset":9223372036854775807,"length":1}]}}`,
		`{"message":{` + from + `"caption":"@bot, x","photo":[{"width":1},{}],"forward_origin":{},"sender_chat":{"id":1}}}`,
		`{"message":{"from":{"id":6,"is_bot":true},"text":"/approve X"}}`, `{"message":{"migrate_to_chat_id":-2}}`,
		`{"callback_query":{"id":"1","from":{"id":5},"data":"approve X","message":{"message_id":3}}}`, `{"my_chat_member":{"new_chat_member":{"status":"kicked"}}}`,
		`{"edited_message":{` + from + `"text":"😀 a","entities":[{"type":"text_link","offset":1,"length":2,"url":"u"},{"type":"pre"}],"via_bot":{}}}`,
		`{"edited_message":{` + from + `"location":{"latitude":1,"live_period":9}}}`, `{"message":{` + from + `"text":7,"hologram":{}}}`,
		`{"message":{` + from + `"text":"a","quote":{"text":"b"},"reply_to_message":{` + from + `"poll":{"options":[{}]},"forward_origin":{}}}}`,
		`{"message":{` + from + `"voice":{"duration":-1},"external_reply":{"origin":{"chat":{}},"sticker":{}}}}`,
		`{"message":{` + from + `"rich_message":{"blocks":[{"type":"list","items":[{"blocks":[{"text":["a",{"type":"url","url":"u"}]}]}]},` +
			`{"type":"table","cells":[[{}],[]]},{"type":"photo","photo":[{}],"caption":{"credit":null}}]}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		u, _ := decodeUpdate(data)
		e, reported := u.event(identity{id: 7, name: "bot"})
		if !reported {
			return
		}
		require.NotEmpty(t, e.ID)
		require.NotEmpty(t, e.Place.Chat)
		if e.Kind == channel.Posted {
			require.True(t, e.Text != "" || len(e.Files) > 0 || e.Unread != "" || e.Addressed, "only the bot's bare name says nothing")
			require.Equal(t, u.Message == nil, e.Edited)
		}
		m := cmp.Or(u.Message, u.Edit)
		for _, q := range e.Quotes {
			require.True(t, q.Account == "" || m.ReplyTo.ForwardOrigin == nil && m.ReplyTo.ViaBot == nil && m.ReplyTo.SenderChat == nil)
			require.True(t, q.Ref == channel.Ref{} || q.Ref.Chat == e.Place.Chat, "a quote's Ref is in the same chat")
		}
		switch {
		case e.Kind == channel.Pressed:
			require.Equal(t, []string{formatID(u.Press.From.ID), u.Press.Data}, []string{e.Account, e.Text})
		case e.Account != "":
			require.Equal(t, formatID(m.From.ID), e.Account)
			require.True(t, m.SenderChat == nil && !m.From.IsBot, "only a person who signs has an account")
			require.True(t, e.Forwarded || m.ForwardOrigin == nil && m.ViaBot == nil, "what another wrote is marked")
		}
	})
}
