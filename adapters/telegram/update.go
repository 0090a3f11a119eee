package telegram

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"countersign/channel"
)

// The types below hold only the fields in use. The library's own refuse a whole update
// over one unknown variant of a field that does not matter here.

type update struct {
	ID           int64         `json:"update_id"`
	Message      *message      `json:"message"`
	Edit         *message      `json:"edited_message"`
	Press        *press        `json:"callback_query"`
	MemberChange *memberChange `json:"my_chat_member"`
	// damaged means that a field outside a message had another type than expected.
	damaged bool
}

type user struct {
	ID        int64  `json:"id"`
	IsBot     bool   `json:"is_bot"`
	FirstName string `json:"first_name"`
	LastName  string `json:"last_name"`
	Username  string `json:"username"`
}

type chat struct {
	ID    int64  `json:"id"`
	Type  string `json:"type"`
	Title string `json:"title"`
}

type press struct {
	ID   string `json:"id"`
	From user   `json:"from"`
	Data string `json:"data"`
	// Card has only its chat and id if the message is inaccessible.
	Card *envelope `json:"message"`
}

type memberChange struct {
	Chat chat  `json:"chat"`
	Date int64 `json:"date"`
	Now  struct {
		Status   string `json:"status"`
		IsMember bool   `json:"is_member"`
		CanSend  bool   `json:"can_send_messages"`
	} `json:"new_chat_member"`
}

// An identity is the bot's own account.
type identity struct {
	id   int64
	name string
}

// decodeUpdate returns all that it could read, also with an error.
func decodeUpdate(raw []byte) (update, error) {
	var u update
	// After a field of the wrong type, Unmarshal still fills in the others.
	err := json.Unmarshal(raw, &u)
	u.damaged = err != nil
	if m := cmp.Or(u.Message, u.Edit); m != nil && err == nil {
		err = m.damage
	}
	return u, err
}

// event returns what the update means, or false if it is not to be reported.
func (u update) event(me identity) (e channel.Event, ok bool) {
	switch {
	case u.Message != nil:
		e, ok = u.Message.event(me)
	case u.Edit != nil:
		e, ok = u.Edit.editEvent(me)
	case u.damaged:
	case u.Press != nil:
		e, ok = u.Press.event()
	case u.MemberChange != nil:
		e, ok = u.MemberChange.event(), true
	}
	// Update ids are unique per bot, and a channel's token may change to another bot's.
	e.ID = fmt.Sprintf("%d:%d", me.id, u.ID)
	return e, ok
}

func (u user) name() string {
	name := strings.TrimSpace(u.FirstName + " " + u.LastName)
	if name == "" && u.Username != "" {
		return "@" + u.Username
	}
	return name
}

func (c chat) place() channel.Place {
	return channel.Place{Chat: formatID(c.ID), Direct: c.Type == "private"}
}

func (p *press) event() (channel.Event, bool) {
	if p.Card == nil || p.From.IsBot {
		return channel.Event{}, false
	}
	return channel.Event{
		Kind:      channel.Pressed,
		Account:   formatID(p.From.ID),
		Place:     p.Card.place(),
		Ref:       p.Card.ref(),
		Text:      p.Data,
		Addressed: true,
		Token:     p.ID,
	}, true
}

func (c *memberChange) event() channel.Event {
	e := channel.Event{Kind: channel.Closed, Place: c.Chat.place(), SentAt: unixTime(c.Date)}
	restricted := c.Now.Status == "restricted"
	gone := c.Now.Status == "kicked" || c.Now.Status == "left" || (restricted && !c.Now.IsMember)
	switch {
	case gone && e.Place.Direct:
		e.Problem = botBlocked
	case gone:
		e.Problem = botKicked
	case restricted && !c.Now.CanSend:
		e.Problem = noRights
	default:
		e.Kind = channel.Opened
	}
	return e
}

func unixTime(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}
