package rocketchat

import (
	"encoding/json"
	"time"
)

// A timestamp is a server time in epoch milliseconds. It is zero if absent or unreadable.
type timestamp int64

func timestampOf(t time.Time) timestamp { return timestamp(t.UnixMilli()) }

func (s timestamp) time() time.Time { return time.UnixMilli(int64(s)).UTC() }

func (s timestamp) minus(d time.Duration) timestamp { return s - timestamp(d.Milliseconds()) }

// UnmarshalJSON reads the forms of REST, of DDP and of our own cursors.
func (s *timestamp) UnmarshalJSON(data []byte) error {
	var (
		iso time.Time
		ms  float64
		ddp struct {
			Date float64 `json:"$date"`
		}
	)
	switch {
	case json.Unmarshal(data, &ms) == nil:
		*s = timestamp(ms)
	case json.Unmarshal(data, &iso) == nil:
		*s = timestampOf(iso)
	case json.Unmarshal(data, &ddp) == nil:
		*s = timestamp(ddp.Date)
	}
	return nil
}

// A loose value is an optional field whose shape is up to senders, Apps or versions.
// An odd one reads as far as it can, so that it does not make the whole answer unreadable.
type loose[T any] struct{ value T }

func (l *loose[T]) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(data, &l.value)
	return nil
}

type user struct {
	ID       string   `json:"_id"`
	Username string   `json:"username"`
	Name     string   `json:"name"`
	Roles    []string `json:"roles"`
	Active   *bool    `json:"active"`
}

type message struct {
	ID          string                     `json:"_id"`
	Room        string                     `json:"rid"`
	Text        string                     `json:"msg"`
	System      string                     `json:"t"`
	Thread      string                     `json:"tmid"`
	Sender      user                       `json:"u"`
	Sent        timestamp                  `json:"ts"`
	Updated     timestamp                  `json:"_updatedAt"`
	Edited      timestamp                  `json:"editedAt"`
	EditedBy    loose[*user]               `json:"editedBy"`
	Mentions    loose[[]user]              `json:"mentions"`
	Attachments loose[[]attached]          `json:"attachments"`
	File        loose[upload]              `json:"file"`
	Files       loose[[]upload]            `json:"files"`
	Reactions   loose[map[string]struct{}] `json:"reactions"`
	Replies     loose[int]                 `json:"tcount"`
	URLs        loose[[]preview]           `json:"urls"`
	Blocks      loose[any]                 `json:"blocks"`
	Location    loose[location]            `json:"location"`
	Alias       loose[string]              `json:"alias"`
	Bot         loose[any]                 `json:"bot"` // true, or an object that names an integration
	Imported    loose[bool]                `json:"imported"`
	// Hidden marks what a server that keeps history has left of a deleted message, or of an earlier version.
	Hidden loose[bool] `json:"_hidden"`
}

// ordinary reports whether m is of no special kind, and has not been deleted.
func (m message) ordinary() bool { return m.System == "" && !m.Hidden.value }

// edited is false for special kinds, which the server itself rewrites.
func (m message) edited() bool { return m.System == "" && (m.Edited != 0 || m.EditedBy.value != nil) }

func (m message) editedBySender() bool {
	return m.edited() && m.EditedBy.value != nil && m.EditedBy.value.ID == m.Sender.ID
}

// happened returns when m got its present text.
func (m message) happened() timestamp {
	if m.edited() && m.Edited != 0 {
		return m.Edited
	}
	return m.Sent
}

// touched reports whether anything shows that m changed after it was posted.
func (m message) touched() bool {
	for _, u := range m.URLs.value {
		if len(u.Meta) > 0 {
			return true
		}
	}
	return m.edited() || len(m.Reactions.value) > 0 || m.Replies.value > 0
}

type preview struct {
	Meta map[string]json.RawMessage `json:"meta"`
}

type location struct {
	Coordinates []json.Number `json:"coordinates"`
}

// An attached is an attachment as it is received: a file, a quote, or an integration's card.
type attached struct {
	Type, Pretext, Title, Text, Description, Footer string

	TitleLink   string `json:"title_link"`
	Author      string `json:"author_name"`
	AuthorLink  string `json:"author_link"`
	MessageLink string `json:"message_link"`
	Image       string `json:"image_url"`
	Video       string `json:"video_url"`
	Audio       string `json:"audio_url"`
	Fields      []struct {
		Title string
		Value any
	}
	Actions     []struct{ Text, URL string }
	Attachments []attached
}

// An attachment is a row of buttons as it is sent.
type attachment struct {
	Text    string   `json:"text,omitempty"`
	Actions []button `json:"actions,omitempty"`
}

type button struct {
	Type       string `json:"type"`
	Label      string `json:"text"`
	Says       string `json:"msg"`
	InChat     bool   `json:"msg_in_chat_window"`
	Processing string `json:"msg_processing_type"`
}

type upload struct {
	ID    string `json:"_id"`
	Name  string `json:"name"`
	Type  string `json:"type"`
	Size  int64  `json:"size"`
	Group string `json:"typeGroup"`
}

type subscription struct {
	Room   string    `json:"rid"`
	Type   string    `json:"t"`
	Name   string    `json:"name"`
	Title  string    `json:"fname"`
	Parent string    `json:"prid"` // set for a discussion
	Joined timestamp `json:"ts"`
	Roles  []string  `json:"roles"`
}

type room struct {
	ID        string   `json:"_id"`
	Type      string   `json:"t"`
	UserIDs   []string `json:"uids"`
	Usernames []string `json:"usernames"`
	Users     int      `json:"usersCount"`
	Encrypted bool     `json:"encrypted"`
	Archived  bool     `json:"archived"`
	ReadOnly  bool     `json:"ro"`
	Muted     []string `json:"muted"`
	Unmuted   []string `json:"unmuted"`
}

const directRoom = "d"
