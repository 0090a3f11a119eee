package rocketchat

import (
	"encoding/json"
	"errors"
)

const (
	messageStream = "stream-room-messages"
	myMessages    = "__my_messages__"
)

// A frame is what we need of one DDP message from the server.
type frame struct {
	kind   string
	id     string
	err    *methodError
	userID string   // from a login's result, whose token is never read
	ready  []string // subscriptions
	live   *liveMessage
}

// A liveMessage is a message from the stream, new or changed.
type liveMessage struct {
	message
	member *bool // whether the bot has joined the room, if the server says
}

type methodError struct {
	Code    loose[string] `json:"error"` // empty where the server gives a number
	Reason  loose[string] `json:"reason"`
	Details loose[struct {
		TimeToReset float64 `json:"timeToReset"`
	}] `json:"details"`
	status int // the code, where it is a number
}

var errBadFrame = errors.New("not a DDP frame")

// parseFrame reads any JSON object. Parts of an unexpected shape are left empty.
func parseFrame(data []byte) (frame, error) {
	var raw struct {
		Msg, ID, Collection loose[string]
		Error               json.RawMessage
		Subs                loose[[]string]
		Result              loose[struct{ ID string }]
		Fields              loose[struct{ Args []json.RawMessage }]
	}
	if json.Unmarshal(data, &raw) != nil {
		return frame{}, errBadFrame
	}
	f := frame{kind: raw.Msg.value, id: raw.ID.value, userID: raw.Result.value.ID, ready: raw.Subs.value}
	if len(raw.Error) > 0 && string(raw.Error) != "null" {
		var numbered struct{ Error int }
		f.err = &methodError{}
		_ = json.Unmarshal(raw.Error, f.err)
		_ = json.Unmarshal(raw.Error, &numbered)
		f.err.status = numbered.Error
	}
	if f.kind == "changed" && raw.Collection.value == messageStream {
		f.live = parseLive(raw.Fields.value.Args)
	}
	return f, nil
}

func parseLive(args []json.RawMessage) *liveMessage {
	var live liveMessage
	if len(args) > 0 {
		_ = json.Unmarshal(args[0], &live.message)
	}
	if live.ID == "" || live.Room == "" {
		return nil
	}
	var about struct{ RoomParticipant *bool }
	if len(args) > 1 && json.Unmarshal(args[1], &about) == nil {
		live.member = about.RoomParticipant
	}
	return &live
}

// methodErrorIn returns the error in the result frame that method.call wraps in a string.
func methodErrorIn(result string) *methodError {
	f, _ := parseFrame([]byte(result))
	return f.err
}

func methodCall(id, method string, params ...any) map[string]any {
	return map[string]any{"msg": "method", "id": id, "method": method, "params": params}
}
