package compare

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

type object = map[string]any

var botUser = object{"id": 123456789, "is_bot": true, "first_name": "Bench", "username": "bench_bot"}

// telegram is a mock of the Bot API. It takes any token, and has no flood limits.
type telegram struct {
	// refuseSends makes sendMessage answer 502.
	refuseSends atomic.Bool

	mu sync.Mutex
	// pending holds the updates that no poll has confirmed.
	pending []update
	// arrived is closed and replaced when an update is added, and polled when a poll begins.
	arrived, polled             chan struct{}
	lastUpdateID, lastMessageID int
	// replies maps a marker to the messages that held it, oldest first.
	replies map[string][]reply
}

type update struct {
	ID      int    `json:"update_id"`
	Message object `json:"message"`
}

type reply struct {
	chat int
	at   time.Time
}

func newTelegram() *telegram {
	return &telegram{arrived: make(chan struct{}), polled: make(chan struct{}), replies: map[string][]reply{}}
}

func message(id, chat int, from object, text string) object {
	return object{"message_id": id, "date": time.Now().Unix(), "from": from, "text": text, "chat": object{"id": chat, "type": "private"}}
}

// say has the chat's person send a message.
func (t *telegram) say(chat int, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastUpdateID++
	t.lastMessageID++
	person := object{"id": chat, "is_bot": false, "first_name": fmt.Sprint("User", chat)}
	t.pending = append(t.pending, update{t.lastUpdateID, message(t.lastMessageID, chat, person, text)})
	close(t.arrived)
	t.arrived = make(chan struct{})
}

// nextPoll returns a channel that is closed when the next poll begins.
func (t *telegram) nextPoll() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.polled
}

// replyTimes returns when each reply to the question arrived in the question's own chat.
func (t *telegram) replyTimes(q question) (times []time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.replies[q.marker] {
		if r.chat == q.chat {
			times = append(times, r.at)
		}
	}
	return times
}

func (t *telegram) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	method, params := path.Base(r.URL.Path), readParams(r)
	if method == "sendMessage" && t.refuseSends.Load() {
		writeJSON(w, http.StatusBadGateway, object{"ok": false, "error_code": http.StatusBadGateway, "description": "Bad Gateway"})
		return
	}
	var result any = true
	switch method {
	case "getMe":
		result = botUser
	case "getUpdates":
		result = t.poll(r.Context(), params.number("offset"), time.Duration(params.number("timeout"))*time.Second)
	case "sendMessage":
		result = t.record(params.number("chat_id"), params["text"])
	case "getChat":
		result = object{"id": params.number("chat_id"), "type": "private"}
	case "getMyCommands":
		result = []object{}
	}
	writeJSON(w, http.StatusOK, object{"ok": true, "result": result})
}

// poll confirms the updates before the offset, and returns the others. As in Telegram, an
// update comes again until it is confirmed, which lets a program recover it after a kill.
func (t *telegram) poll(ctx context.Context, offset int, timeout time.Duration) []update {
	const batchLimit = 100
	t.mu.Lock()
	close(t.polled)
	t.polled = make(chan struct{})
	t.pending = slices.DeleteFunc(t.pending, func(u update) bool { return u.ID < offset })
	empty, arrived := len(t.pending) == 0, t.arrived
	t.mu.Unlock()

	if empty {
		select {
		case <-arrived:
		case <-time.After(timeout):
		case <-ctx.Done():
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return append([]update{}, t.pending[:min(batchLimit, len(t.pending))]...)
}

// record notes a message from the bot, and returns it as Telegram would.
func (t *telegram) record(chat int, text string) object {
	t.mu.Lock()
	defer t.mu.Unlock()
	if marker := markerPattern.FindString(text); marker != "" {
		t.replies[marker] = append(t.replies[marker], reply{chat, time.Now()})
	}
	t.lastMessageID++
	return message(t.lastMessageID, chat, botUser, text)
}

// params are the parameters of a Bot API call.
type params map[string]string

// number returns 0 for a parameter that is absent or not a number.
func (p params) number(name string) int {
	n, _ := strconv.Atoi(p[name])
	return n
}

// readParams reads JSON or a form, as the Bot API does. A body that is empty, or cut short
// by a kill, gives no parameters.
func readParams(r *http.Request) params {
	p := params{}
	if !strings.Contains(r.Header.Get("Content-Type"), "json") {
		_ = r.ParseMultipartForm(1 << 20) // it reads a plain form too, though it then reports an error
		for name := range r.Form {
			p[name] = r.Form.Get(name)
		}
		return p
	}
	var values object
	decoder := json.NewDecoder(r.Body)
	decoder.UseNumber()
	if decoder.Decode(&values) == nil {
		for name, value := range values {
			p[name] = fmt.Sprint(value)
		}
	}
	return p
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the program may have been killed
}
