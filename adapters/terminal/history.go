package terminal

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"countersign/channel"
)

// maxRemembered bounds the messages whose buttons work. Those without buttons are
// forgotten first.
const maxRemembered = 1000

// history knows what recent messages say, and which numbers are live.
type history struct {
	mu       sync.Mutex
	messages int
	buttons  int
	recent   []shown // oldest first
}

type shown struct {
	id      string
	digest  [sha256.Size]byte
	at      time.Time
	choices []choice
}

// A choice is a button with its number.
type choice struct {
	channel.Action
	number string
}

func (h *history) nextMessage() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.messages++
	return h.messages
}

// show records that the message reads as m, retires its numbers and gives out new ones.
func (h *history) show(id string, m channel.Message) []choice {
	h.forget(id)
	h.mu.Lock()
	defer h.mu.Unlock()
	var choices []choice
	for _, action := range m.Actions {
		h.buttons++
		choices = append(choices, choice{action, strconv.Itoa(h.buttons)})
	}
	if len(h.recent) == maxRemembered {
		i := max(0, slices.IndexFunc(h.recent, func(s shown) bool { return len(s.choices) == 0 }))
		h.recent = slices.Delete(h.recent, i, i+1)
	}
	h.recent = append(h.recent, shown{id, digest(m), time.Now(), choices})
	return choices
}

func (h *history) shows(id string, m channel.Message) bool {
	want := digest(m)
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.recent, func(s shown) bool { return s.id == id && s.digest == want })
}

func (h *history) forget(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recent = slices.DeleteFunc(h.recent, func(s shown) bool { return s.id == id })
}

// button finds the live button with that number. One that appeared after the number
// was read cannot have been meant.
func (h *history) button(number string, readAt time.Time) (id, command string, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.recent {
		for _, c := range s.choices {
			if c.number == number && !s.at.After(readAt) {
				return s.id, c.Command, true
			}
		}
	}
	return "", "", false
}

func digest(m channel.Message) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q", m.Text, m.Actions))
}
