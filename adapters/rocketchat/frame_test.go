package rocketchat

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const changedFrame = `{"msg":"changed","collection":"stream-room-messages","id":"id","fields":{"eventName":"__my_messages__","args":[
	{"_id":"M1","rid":"R1","attachments":"odd","files":[7],"editedAt":null,"msg":"hi","ts":{"$date":1767225600000},
	 "u":{"_id":"U1"},"_updatedAt":"2026-01-01T00:00:00.042Z"},{"roomParticipant":true}]}}`

func TestOddFieldsDoNotCostAMessage(t *testing.T) {
	f, err := parseFrame([]byte(changedFrame))
	require.NoError(t, err)
	require.NotNil(t, f.live)
	assert.Equal(t, "hi", f.live.Text)
	assert.Equal(t, timestamp(42), f.live.Updated-f.live.Sent)
	assert.False(t, f.live.edited())
	assert.Empty(t, filesOf(f.live.message))
}

func FuzzParseFrame(f *testing.F) {
	for _, seed := range []string{
		changedFrame, ``, `null`, `[]`, `{"server_id":"0"}`, `{"msg":"ping","id":7}`, `{"msg":"ready","subs":["2"]}`,
		`{"msg":"result","id":"1","result":{"id":"U1","token":"T","tokenExpires":{"$date":null}}}`,
		`{"msg":"result","id":"1","error":{"error":403,"reason":"logged out"}}`,
		`{"msg":"result","id":"1","error":{"error":"too-many-requests","details":{"timeToReset":1e300}}}`,
		`{"msg":"nosub","id":"2","error":"not-allowed"}`,
		`{"msg":"changed","collection":"stream-room-messages","fields":{"args":[{"_id":"M","rid":"R","ts":1e99,"msg":"[ ](?msg=)"},null]}}`,
	} {
		f.Add([]byte(seed))
	}
	api := newClient("http://127.0.0.1", "bot", "token", "channels.rc")
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := parseFrame(data)
		if err != nil {
			var object map[string]json.RawMessage
			require.Error(t, json.Unmarshal(data, &object), "every object is a frame")
			return
		}
		if got.err != nil {
			wait := api.methodFault(got.err).public.RetryAfter
			assert.True(t, wait >= 0 && wait <= maxRetryAfter)
		}
		if got.live != nil {
			offline, cancel := context.WithCancel(t.Context())
			cancel()
			e, _ := newReader(api, newDirectory(api), user{Username: "bot"}).event(offline, got.live.message)
			assert.NotEmpty(t, e.ID)
			assert.NotEmpty(t, e.Place.Chat)
		}
	})
}
