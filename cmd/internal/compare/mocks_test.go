package compare

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const jsonType = "application/json"

func post(server http.Handler, path, contentType, body string) string {
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	request.Header.Set("Content-Type", contentType)
	response := httptest.NewRecorder()
	server.ServeHTTP(response, request)
	return response.Body.String()
}

func TestAnUpdateComesAgainUntilItIsConfirmed(t *testing.T) {
	tg := newTelegram()
	tg.say(firstChat, "hello")
	assert.Contains(t, post(tg, "/getUpdates", jsonType, `{}`), "hello")
	assert.Contains(t, post(tg, "/getUpdates", jsonType, `{"offset":1}`), "hello")
	assert.NotContains(t, post(tg, "/getUpdates", jsonType, `{"offset":2}`), "hello")
	assert.NotContains(t, post(tg, "/getUpdates", jsonType, `{}`), "hello")
}

func TestEachMessageInTheQuestionsChatIsOneReply(t *testing.T) {
	tg, q := newTelegram(), question{chat: 1001, marker: "MK000001Z"}
	for _, step := range []struct {
		path, contentType, body string
		replies                 int
	}{
		{"/sendMessage", jsonType, `{"chat_id":1001,"text":"MK000001Z"}`, 1},
		{"/sendMessage", jsonType, `{"chat_id":1002,"text":"MK000001Z"}`, 1},
		{"/sendMessage", "application/x-www-form-urlencoded", "chat_id=1001&text=MK000001Z", 2},
		{"/sendMessage?chat_id=1001", "multipart/form-data; boundary=b",
			"--b\r\nContent-Disposition: form-data; name=\"text\"\r\n\r\nMK000001Z\r\n--b--\r\n", 3},
	} {
		post(tg, step.path, step.contentType, step.body)
		assert.Len(t, tg.replyTimes(q), step.replies, "after %s %s", step.path, step.body)
	}
}

func TestTheModelSeesEveryMarkerAndAnswersTheNewest(t *testing.T) {
	const body = `{"messages":[{"content":"MK000001Z MK000003Z"},{"content":"MK000002Z"}]}`
	m := newModel()
	assert.Contains(t, post(m, "/v1/chat/completions", jsonType, body), "Answer MK000003Z")
	assert.Equal(t, len(body), m.requestSize(question{marker: "MK000001Z"}))
	assert.Zero(t, m.requestSize(question{marker: "MK000004Z"}))
}
