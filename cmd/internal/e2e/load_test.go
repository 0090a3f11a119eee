package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A load is the built binary beside a Telegram, a model and a target that check and keep
// nothing, so that they take as little of the machine as they can.
type load struct {
	b       *testing.B
	url     string
	pid     int
	lastID  atomic.Int64
	updates chan string
	posts   chan post
	hits    chan time.Time
}

type post struct {
	chat, id int
	button   string
}

func startLoad(b *testing.B, people int) *load {
	l := &load{b: b, updates: make(chan string, 2*people), posts: make(chan post, 2*people), hits: make(chan time.Time, 1)}
	server := httptest.NewServer(l)
	b.Cleanup(server.Close)
	l.url = server.URL
	settings := fmt.Sprintf("admin.listen = 'off'\nbudget.daily_usd = 10000\n[model]\nbase_url = %q\nname = 'm'\nprice = {input = 1, output = 1}\n"+
		"[channels.telegram]\napi_url = %[1]q\ntoken = '1:load'\nflood_pacing = false\n", l.url)
	for id := 1; id <= people; id++ {
		settings += fmt.Sprintf("[people.p%d]\ntelegram = %[1]d\nrole = %q\n", id, map[bool]string{true: "approver", false: "member"}[id == 1])
	}
	home := b.TempDir()
	dir := filepath.Join(home, "agents", "ops")
	require.NoError(b, os.MkdirAll(dir, 0o700))
	require.NoError(b, os.WriteFile(filepath.Join(home, "countersign.toml"), []byte(settings), 0o600))
	require.NoError(b, os.WriteFile(filepath.Join(dir, "agent.toml"), fmt.Appendf(nil, "parallel = 1000\nallow_hosts = [%q]", server.Listener.Addr()), 0o600))
	service := exec.Command(binary, "run", "--home", home)
	require.NoError(b, service.Start())
	b.Cleanup(func() {
		_ = service.Process.Kill() // it may have ended
		_ = service.Wait()
	})
	l.pid = service.Process.Pid
	return l
}

func telegramMessage(id int64, chat int, text string) string {
	return fmt.Sprintf(`{"message_id":%d,"date":%d,"from":{"id":%d},"chat":{"id":%[3]d,"type":"private"},"text":%q}`, id, time.Now().Unix(), chat, text)
}

func (l *load) say(chat int, text string) {
	id := l.lastID.Add(1)
	l.updates <- fmt.Sprintf(`{"update_id":%d,"message":%s}`, id, telegramMessage(id, chat, text))
}

func (l *load) press(card post) {
	l.updates <- fmt.Sprintf(`{"update_id":%d,"callback_query":{"id":"%[1]d","from":{"id":%d},"data":%q,"message":%s}}`,
		l.lastID.Add(1), card.chat, card.button, telegramMessage(int64(card.id), card.chat, ""))
}

func (l *load) nextPost() post {
	select {
	case p := <-l.posts:
		return p
	case <-time.After(time.Minute):
		l.b.Fatal("the service has stopped answering")
		return post{}
	}
}

var firstButton = regexp.MustCompile(`"callback_data":"([^"]*)"`)

func (l *load) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result := "true"
	switch method := path.Base(r.URL.Path); method {
	case "target":
		l.hits <- time.Now()
		return
	case "completions":
		l.complete(w, r)
		return
	case "getMe":
		result = `{"id":1,"is_bot":true,"username":"bot"}`
	case "getUpdates":
		result = "[" + strings.Join(l.poll(r), ",") + "]"
	case "sendMessage", "editMessageText":
		p := post{id: int(l.lastID.Add(1))}
		p.chat, _ = strconv.Atoi(r.FormValue("chat_id")) // anything else is no chat of ours
		if match := firstButton.FindStringSubmatch(r.FormValue("reply_markup")); match != nil {
			p.button = match[1]
		}
		if result = telegramMessage(int64(p.id), p.chat, ""); method == "sendMessage" {
			l.posts <- p
		}
	}
	fmt.Fprintf(w, `{"ok":true,"result":%s}`, result)
}

func (l *load) poll(r *http.Request) (batch []string) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the request's context end with its client
	select {
	case first := <-l.updates:
		batch = append(batch, first)
	case <-r.Context().Done():
	}
	for len(batch) < 100 && len(l.updates) > 0 {
		batch = append(batch, <-l.updates)
	}
	return batch
}

func (l *load) complete(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a client that has left hears nothing anyway
	message := `"content":"It went out this morning, and **two tickets** are still open."`
	if bytes.Contains(body, []byte(`release"}]`)) {
		args, _ := json.Marshal(`{"method":"POST","url":"` + l.url + `/target"}`) // a string always encodes
		message = fmt.Sprintf(`"tool_calls":[{"id":"c","type":"function","function":{"name":"http_request","arguments":%s}}]`, args)
	}
	fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant",%s},"finish_reason":"stop"}],"usage":{"prompt_tokens":100,"completion_tokens":10}}`, message)
}
