package compare

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// Each chat is one person's direct chat, and has that person's id.
	chats     = 50
	firstChat = 1001
	lastChat  = firstChat + chats - 1

	// waitLimit is the longest wait for a program to set up, start, reply or end.
	waitLimit = time.Minute
	// settleTime is how long a program gets to finish its start-up work, or to send a late reply.
	settleTime = 10 * time.Second
)

// A trial is one run of one scenario: a program with a new home and mocks of its own.
type trial struct {
	b       *testing.B
	program program
	home    string
	// logFile is outside the home, where a write would wake a program that watches its files.
	logFile string

	telegram              *telegram
	model                 *model
	telegramURL, modelURL string

	// process is nil while the program is not running.
	process *process
	asked   int
}

func newTrial(b *testing.B, p program) *trial {
	// PicoClaw's prompt names its home, so the long path of b.TempDir would enlarge its requests.
	home, err := os.MkdirTemp("", "compare")
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, os.RemoveAll(home)) })

	t := &trial{b: b, program: p, home: home, logFile: filepath.Join(b.TempDir(), "output.log"), telegram: newTelegram(), model: newModel()}
	telegramServer, modelServer := httptest.NewServer(t.telegram), httptest.NewServer(t.model)
	b.Cleanup(telegramServer.Close)
	b.Cleanup(modelServer.Close)
	t.telegramURL, t.modelURL = telegramServer.URL, modelServer.URL+"/v1"

	b.Cleanup(t.kill)
	p.setUp(t)
	return t
}

// launch starts the program, asks a question as soon as it polls, and returns the time
// from the start to the reply.
func (t *trial) launch() time.Duration {
	// A killed process's last poll may still be on its way, and must not count as this one's.
	time.Sleep(100 * time.Millisecond)
	polled := t.telegram.nextPoll()
	started := time.Now()
	t.start(t.program.args...)
	select {
	case <-polled:
	case <-t.process.ended:
		t.fail("ended before it polled Telegram")
	case <-time.After(waitLimit):
		t.fail("did not poll Telegram within %s", waitLimit)
	}
	return t.awaitReply(t.ask(lastChat)).Sub(started)
}

// warmUp launches the program and lets its start-up work finish.
func (t *trial) warmUp() {
	t.launch()
	time.Sleep(settleTime)
}

// A question is a message to the program. The mock model repeats its marker, which ties
// a reply to the question.
type question struct {
	chat   int
	marker string
	at     time.Time
}

func (t *trial) ask(chat int) question {
	t.asked++
	q := question{chat: chat, marker: fmt.Sprintf(markerFormat, t.asked), at: time.Now()}
	t.telegram.say(chat, "hello "+q.marker)
	return q
}

// awaitReply returns the time of the first reply, and fails if none comes within waitLimit.
func (t *trial) awaitReply(q question) time.Time {
	if !t.awaitAnswers(waitLimit, q) {
		t.fail("did not reply within %s", waitLimit)
	}
	return t.telegram.replyTimes(q)[0]
}

// awaitAnswers reports whether every question has a reply within the limit.
func (t *trial) awaitAnswers(limit time.Duration, questions ...question) bool {
	return t.waitUntil(limit, func() bool {
		never, _ := t.countReplies(questions)
		return never == 0
	})
}

// countReplies counts the questions that have no reply, and those that have several.
func (t *trial) countReplies(questions []question) (never, twice int) {
	for _, q := range questions {
		switch replies := len(t.telegram.replyTimes(q)); {
		case replies == 0:
			never++
		case replies > 1:
			twice++
		}
	}
	return never, twice
}

// waitUntil reports whether the condition came true within the limit. The mocks take the
// timestamps, so the interval between checks does not blur a figure.
func (t *trial) waitUntil(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(5 * time.Millisecond) {
		t.requireRunning()
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
