package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	conversations = 1000
	// turnsEach is how long a conversation goes on before its person starts a new one.
	turnsEach = 10
)

// BenchmarkCeiling keeps a message waiting in each of 1,000 chats, with flood pacing off and a
// model that answers at once. An operation is 10,000 turns; run it with -benchtime 1x.
func BenchmarkCeiling(b *testing.B) {
	l := startLoad(b, conversations)
	stored := 0
	for _, history := range []int{10_000, 100_000} {
		for ; stored < history; stored += conversations * turnsEach {
			l.converse()
		}
		b.Run(fmt.Sprint("stored=", history), func(b *testing.B) {
			for b.Loop() {
				l.converse()
				stored += conversations * turnsEach
			}
			b.ReportMetric(float64(b.N*conversations*turnsEach)/b.Elapsed().Seconds(), "turns/s")
			b.ReportMetric(l.peakMiB(b), "peak-MiB")
		})
	}
}

func (l *load) converse() {
	left := map[int]int{}
	for chat := 1; chat <= conversations; chat++ {
		left[chat] = turnsEach
		l.say(chat, "What is the state of the release, and is anything still open?")
	}
	for len(left) > 0 {
		switch chat := l.nextPost().chat; left[chat] {
		case 0:
			delete(left, chat)
		case 1:
			left[chat]--
			l.say(chat, "/new")
		default:
			left[chat]--
			l.say(chat, "Thank you. And what has changed since you last looked?")
		}
	}
}

func (l *load) peakMiB(b *testing.B) float64 {
	status, err := os.ReadFile(fmt.Sprint("/proc/", l.pid, "/status"))
	require.NoError(b, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	return kib / 1024
}

// BenchmarkPress times from when a press is offered to when the approved request reaches
// its target. Run it with -benchtime 500x.
func BenchmarkPress(b *testing.B) {
	l := startLoad(b, 1)
	var took []time.Duration
	for b.Loop() {
		l.say(1, "release")
		var card post
		for range 2 { // the card, and the agent's word that it waits
			if p := l.nextPost(); p.button != "" {
				card = p
			}
		}
		pressed := time.Now()
		l.press(card)
		took = append(took, (<-l.hits).Sub(pressed))
		l.nextPost()
		l.say(1, "/new")
		l.nextPost()
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1e3, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1e3, "p99-ms")
}
