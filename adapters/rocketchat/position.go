package rocketchat

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// maxSkew is how far the server lets a sender's clock move a message's time.
	maxSkew = 10 * time.Second
	// overlap covers that skew, and messages that are stored or streamed out of order.
	overlap = time.Minute
	// maxRecent ids are kept per room. In a busier overlap the inbox drops the repeats.
	maxRecent = 200
)

// A position is a room's cursor. Every message sent and every edit made an overlap or more before Through
// has been dealt with, and so has each in Recent. That makes a message that comes again
// recognisable at any age, however long the inbox remembers ids.
type position struct {
	Through timestamp            `json:"through"`
	Recent  map[string]timestamp `json:"recent,omitempty"`
	// Left is when the room was first missing from the bot's rooms, or zero while it is among them.
	Left timestamp `json:"left,omitempty"`
}

func (p *position) String() string {
	data, _ := json.Marshal(p)
	return string(data)
}

// editKey follows a message's id in Recent, for the time of its latest edit.
const editKey = " edited"

// markSeen notes m, and reports whether it is news: a message or an edit that comes for the first time,
// and not after a later version.
func (p *position) markSeen(m message) bool {
	_, seen := p.Recent[m.ID]
	news := !seen && p.note(m.ID, m.Sent)
	if m.edited() && m.Edited != 0 {
		edit := m.Edited > p.Recent[m.ID+editKey] && p.note(m.ID+editKey, m.Edited)
		return edit || news
	}
	return news
}

// note remembers the key, unless its time has been dealt with.
func (p *position) note(key string, at timestamp) bool {
	if at <= p.Through.minus(overlap) {
		return false
	}
	if p.Recent == nil {
		p.Recent = map[string]timestamp{}
	}
	p.Recent[key] = at
	return true
}

// advance moves to a time up to which the room is known to be complete.
func (p *position) advance(to timestamp) {
	p.Through = max(p.Through, to)
	maps.DeleteFunc(p.Recent, func(_ string, sent timestamp) bool { return sent <= p.Through.minus(overlap) })
	if extra := len(p.Recent) - maxRecent; extra > 0 {
		oldest := slices.SortedFunc(maps.Keys(p.Recent), func(a, b string) int { return cmp.Compare(p.Recent[a], p.Recent[b]) })
		for _, id := range oldest[:extra] {
			delete(p.Recent, id)
		}
	}
}

// postedSince reports whether m, or an edit of it, reached the server at or after the time. Its own time
// may be a little early, but the time of its last change is the server's, and tells
// the truth as long as nothing has changed it.
func postedSince(m message, since timestamp, live bool) bool {
	if !live && m.Updated != 0 && m.Updated < since {
		return false
	}
	return m.happened() >= since || (m.Sent >= since.minus(maxSkew) && !m.touched())
}

// keptAfterLeaving is how long a room's position is kept once the room is no longer listed,
// in case the server has left it out by mistake.
const keptAfterLeaving = 7 * 24 * time.Hour

// expireLeftRooms adds to cursors the changes for the rooms that are not watched: it notes when
// each was first missed, and deletes the position of one that has stayed away.
func (f *feed) expireLeftRooms(cursors map[string]string) {
	for key, stored := range f.stored {
		id, isRoom := strings.CutPrefix(key, roomKey)
		if !isRoom || f.joined[id] != nil {
			continue
		}
		var p position
		switch err := json.Unmarshal([]byte(stored), &p); {
		case err != nil || p.Left != 0 && p.Left < f.listed.minus(keptAfterLeaving):
			delete(f.stored, key)
			cursors[key] = ""
		case p.Left == 0:
			p.Left = f.listed
			f.stored[key], cursors[key] = p.String(), p.String()
		}
	}
}
