package relay

import (
	"encoding/json"
	"strings"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/store"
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

// Entry returns the person or group that the address names, as a list of people writes it, or "" for a place.
func (a Address) Entry() string {
	if a.IsGroup() {
		return strings.ToLower(a.String())
	}
	if a.Channel == "" {
		return a.Person
	}
	return ""
}

// IsGroup reports whether the address was written "group:NAME". Nothing is posted to that, but to its [Members].
func (a Address) IsGroup() bool { return a.Channel+":" == people.GroupPrefix }

// Members returns the addresses of those in a group who have an account. The group is named with its prefix.
func Members(q store.Querier, group string) (addresses []Address, err error) {
	everyone, err := people.All(q)
	for _, p := range everyone {
		if len(p.Accounts) > 0 && p.In([]string{group}) {
			addresses = append(addresses, Address{Person: p.Name})
		}
	}
	return addresses, err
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
