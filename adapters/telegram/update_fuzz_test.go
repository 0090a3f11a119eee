package telegram

import (
	"encoding/json"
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
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var u update
		if json.Unmarshal(data, &u) != nil {
			return
		}
		e, reported := u.event(identity{id: 7, name: "bot"})
		if !reported {
			return
		}
		require.NotEmpty(t, e.ID)
		require.NotEmpty(t, e.Place.Chat)
		switch m := u.Message; {
		case e.Kind == channel.Pressed:
			require.Equal(t, []string{formatID(u.Press.From.ID), u.Press.Data}, []string{e.Account, e.Text})
		case e.Account != "":
			require.Equal(t, formatID(m.From.ID), e.Account)
			require.True(t, m.SenderChat == nil && !m.From.IsBot, "only a person who signs has an account")
			require.True(t, e.Forwarded || m.ForwardOrigin == nil && m.ViaBot == nil, "what another wrote is marked")
		}
	})
}
