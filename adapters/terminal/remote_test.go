package terminal

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
)

func TestConformance(t *testing.T) {
	channeltest.Run(t, func(t *testing.T) (channel.Adapter, channeltest.Remote) {
		p := newPerson(t)
		return p.adapter, p
	})
}

// A person types into a pipe, and reads messages off what was printed.
type person struct {
	t       *testing.T
	adapter *adapter
	keys    *os.File

	mu      sync.Mutex
	printed strings.Builder
}

func newPerson(t *testing.T) *person {
	stdin, keys, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() {
		keys.Close()
		stdin.Close()
	})
	p := &person{t: t, keys: keys}
	p.adapter = open(t, stdin, p)
	return p
}

func (p *person) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed.Write(b)
}

func (p *person) screen() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed.String()
}

func (*person) Account() string { return "console" }

func (p *person) Say(_ channel.Place, text string) {
	_, err := fmt.Fprintln(p.keys, text)
	require.NoError(p.t, err)
}

var (
	framePattern  = regexp.MustCompile(`(?m)^╭─ Countersign · (?:update to )?message (\d+)\n((?:│.*\n)*)╰─(.*)$`)
	marginPattern = regexp.MustCompile(`(?m)^│ ?`)
	buttonPattern = regexp.MustCompile(`\[(\d+)\] ([^\[]+)`)
)

func (p *person) Press(on channeltest.Post, label string) {
	for _, frame := range framePattern.FindAllStringSubmatch(p.screen(), -1) {
		for _, button := range buttonPattern.FindAllStringSubmatch(frame[3], -1) {
			if p.adapter.epoch+frame[1] == on.Ref.ID && strings.TrimSpace(button[2]) == label {
				p.Say(console, button[1])
				return
			}
		}
	}
	p.t.Fatalf("no button %q in %s", label, p.screen())
}

func (p *person) Posts(channel.Place) []channeltest.Post {
	var posts []channeltest.Post
	for _, frame := range framePattern.FindAllStringSubmatch(p.screen(), -1) {
		post := channeltest.Post{Ref: p.adapter.ref(p.adapter.epoch + frame[1]), Text: marginPattern.ReplaceAllString(frame[2], "")}
		for _, button := range buttonPattern.FindAllStringSubmatch(frame[3], -1) {
			post.Buttons = append(post.Buttons, strings.TrimSpace(button[2]))
		}
		number, err := strconv.Atoi(frame[1])
		require.NoError(p.t, err)
		if number <= len(posts) {
			posts[number-1] = post
		} else {
			posts = append(posts, post)
		}
	}
	return posts
}
