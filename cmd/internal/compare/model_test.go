package compare

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"
)

// A marker has only letters and digits, so that no escaping alters it. A later one sorts higher.
const markerFormat = "MK%06dZ"

var markerPattern = regexp.MustCompile(`MK\d{6}Z`)

// model is a mock of an OpenAI-compatible server. It answers with the newest marker in the
// request, and does not stream, as neither program asks for that.
type model struct {
	mu    sync.Mutex
	delay time.Duration
	// sizes maps a marker to the size of the first request that held it.
	sizes map[string]int
}

func newModel() *model { return &model{sizes: map[string]int{}} }

func (m *model) setDelay(delay time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.delay = delay
}

// requestSize returns the bytes of the first request that held the question, or 0 if none did.
func (m *model) requestSize(q question) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sizes[q.marker]
}

// record notes the request's markers, and returns the answer and how long to hold it back.
func (m *model) record(body []byte) (answer string, delay time.Duration) {
	markers := markerPattern.FindAllString(string(body), -1)
	m.mu.Lock()
	defer m.mu.Unlock()
	newest := ""
	for _, marker := range markers {
		newest = max(newest, marker)
		if m.sizes[marker] == 0 {
			m.sizes[marker] = len(body)
		}
	}
	return "Answer " + newest, m.delay
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, "/chat/completions") {
		http.NotFound(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the program was killed
	}
	answer, delay := m.record(body)
	select {
	case <-time.After(delay):
	case <-r.Context().Done():
		return
	}
	writeJSON(w, http.StatusOK, object{
		"id": "bench", "object": "chat.completion", "model": "bench",
		"choices": []object{{"index": 0, "finish_reason": "stop", "message": object{"role": "assistant", "content": answer}}},
		"usage":   object{"prompt_tokens": len(body) / 4, "completion_tokens": 5, "total_tokens": len(body)/4 + 5},
	})
}
