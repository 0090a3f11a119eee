package relay

import (
	"encoding/json"
	"strings"

	"countersign/channel"
	"countersign/store/refusal"
	"countersign/store/text"
)

// An Address is a place on a channel. Without a channel, it is a person wherever they
// can be reached.
type Address struct {
	Person  string
	Channel string
	Place   channel.Place
}

// ParseAddress reads "@alice", "rocketchat:#ops" or "telegram:-1001234/7".
func ParseAddress(content string) (Address, error) {
	content = strings.TrimSpace(content)
	if name, ok := strings.CutPrefix(content, "@"); ok && name != "" && !strings.ContainsAny(name, "@:/ \t\r\n") {
		return Address{Person: strings.ToLower(name)}, nil
	}
	name, place, _ := strings.Cut(content, ":")
	chat, thread, hasThread := strings.Cut(place, "/")
	if name == "" || name[0] == '@' || chat == "" || chat == "#" || hasThread && thread == "" || strings.Contains(thread, "/") ||
		strings.ContainsAny(content, " \t\r\n") {
		return Address{}, refusal.Errorf("%q is not an address; write it like @alice, rocketchat:#ops, telegram:-1001234 or telegram:-1001234/7",
			text.Line(content, 80))
	}
	return Address{Channel: strings.ToLower(name), Place: channel.Place{Chat: chat, Thread: thread}}, nil
}

// UnmarshalText is [ParseAddress], for settings.
func (a *Address) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAddress(string(text))
	return err
}

// IsZero reports whether the address names nobody and nowhere.
func (a Address) IsZero() bool { return a == Address{} }

func (a Address) String() string {
	switch {
	case a.IsZero():
		return ""
	case a.Channel == "":
		return "@" + a.Person
	case a.Place.Thread != "":
		return a.Channel + ":" + a.Place.Chat + "/" + a.Place.Thread
	}
	return a.Channel + ":" + a.Place.Chat
}

// chat names the address's chat, whatever its person and thread.
func (a Address) chat() string { return a.Channel + ":" + a.Place.Chat }

// storedAddress is an Address without its text form, which leaves some fields out.
type storedAddress struct {
	Person  string        `json:"person,omitempty"`
	Channel string        `json:"channel,omitempty"`
	Place   channel.Place `json:"place,omitzero"`
}

// MarshalJSON keeps every field.
func (a Address) MarshalJSON() ([]byte, error) { return json.Marshal(storedAddress(a)) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (a *Address) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*storedAddress)(a)) }
