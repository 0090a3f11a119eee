package telegramtest

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func TestIncomingBecomesTheBotAPIsFields(t *testing.T) {
	srv := NewServer(t)
	person, file := srv.Person(), &channel.File{Data: []byte("abc")}
	first := person.Post(person.Place(), Incoming{Text: "😀 this", Links: map[string]string{"this": "https://example.com"}})
	person.Post(person.Place(), Incoming{File: file, VoiceSeconds: 4, ReplyTo: first.ID})
	person.Post(person.Place(), Incoming{File: file, Photo: true, Album: "31"})
	person.Post(person.Place(), Incoming{Latitude: 1.5, Longitude: -2})
	person.Post(person.Place(), Incoming{RichBlocks: `[{"type":"divider"}]`})

	resp, err := http.Get(srv.URL + "/bot" + srv.Token + "/getUpdates")
	require.NoError(t, err)
	defer resp.Body.Close()
	var answer struct {
		Result []struct{ Message map[string]json.RawMessage }
	}
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&answer))
	require.Len(t, answer.Result, 5)
	field := func(i int, name string) string { return string(answer.Result[i].Message[name]) }
	assert.JSONEq(t, `[{"type":"text_link","offset":3,"length":4,"url":"https://example.com"}]`, field(0, "entities"))
	assert.Contains(t, field(1, "voice"), `"duration":4`)
	assert.Contains(t, field(1, "reply_to_message"), field(0, "entities"))
	assert.Equal(t, `"31"`, field(2, "media_group_id"))
	assert.JSONEq(t, `{"latitude":1.5,"longitude":-2}`, field(3, "location"))
	assert.JSONEq(t, `{"blocks":[{"type":"divider"}]}`, field(4, "rich_message"))
	assert.Empty(t, field(4, "text"))
}
