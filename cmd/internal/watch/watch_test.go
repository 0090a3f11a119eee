package watch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type fakeSource struct {
	events chan struct{}
	blind  error
}

func (f fakeSource) follow([]string) error { return f.blind }

func (f fakeSource) changed(ctx context.Context, wait time.Duration) bool {
	select {
	case <-f.events:
		return true
	case <-time.After(wait + time.Nanosecond):
	case <-ctx.Done():
	}
	return false
}

// looks returns the milliseconds at which a poll looks, within a span that has events at the times given.
func looks(t *testing.T, blind error, span time.Duration, events ...time.Duration) (at []int64) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), span)
		defer cancel()
		source, start := fakeSource{events: make(chan struct{}, len(events)), blind: blind}, time.Now()
		for _, event := range events {
			time.AfterFunc(event, func() { source.events <- struct{}{} })
		}
		pace(ctx, source, func() []string { return nil }, func() { at = append(at, time.Since(start).Milliseconds()) })
	})
	return at
}

func TestAPollRestsWhileNothingHappens(t *testing.T) {
	assert.Equal(t, []int64{0, 500, 1000, 1500, 2000, 12_000, 22_000}, looks(t, nil, 30*time.Second))
}

func TestAPollGoesOnForTwoSecondsAfterTheLastEvent(t *testing.T) {
	assert.Equal(t, []int64{5025, 5525, 6025, 6525, 7025, 7525, 8025}, looks(t, nil, 15*time.Second, 5*time.Second, 6*time.Second)[5:])
}

func TestAPollNeverRestsWhereChangesRaiseNoEvent(t *testing.T) {
	assert.Len(t, looks(t, errors.New("a network file system"), 10*time.Second-time.Millisecond), 20)
}

func TestEveryKindOfChangeStirs(t *testing.T) {
	write := func(path string) error { return os.WriteFile(path, []byte("text"), 0o600) }
	for name, change := range map[string]func() error{
		"a write":                 func() error { return write("home/file") },
		"a new mode":              func() error { return os.Chmod("home/file", 0o400) },
		"a removal":               func() error { return os.Remove("home/file") },
		"a replacement":           func() error { return os.Rename("outside/spare", "home/file") },
		"a new entry":             func() error { return write("home/folder/new") },
		"a write to an entry":     func() error { return write("home/folder/entry") },
		"a link's target":         func() error { return write("outside/target") },
		"a hard link":             func() error { return write("outside/twin") },
		"the folder's move":       func() error { return os.Rename("home/folder", "outside/folder") },
		"a missing path's folder": func() error { return os.Mkdir("home/missing", 0o700) },
		"": func() error {
			return errors.Join(write("home/unwatched"), write("home/folder/below/file"), write("outside/spare"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			require.NoError(t, errors.Join(os.MkdirAll("home/folder/below", 0o700), os.Mkdir("outside", 0o700),
				write("home/file"), write("home/unwatched"), write("home/folder/entry"), write("outside/target"), write("outside/spare"),
				os.Symlink("../../outside/target", "home/folder/link"), os.Link("home/folder/entry", "outside/twin")))
			events := openInotify()
			defer events.close()
			if err := events.follow([]string{"home/file", "home/folder", "home/missing/deep/file"}); err != nil && os.Getenv("CI") != "true" {
				t.Skipf("this needs inotify: %v", err)
			}
			require.False(t, events.changed(t.Context(), 0))
			require.NoError(t, change())
			assert.Equal(t, name != "", events.changed(t.Context(), 0))
			assert.False(t, events.changed(t.Context(), 0), "the same event counted twice")
		})
	}
}

func TestAWaitEndsWithAnEventOrItsContext(t *testing.T) {
	dir, events := t.TempDir(), openInotify()
	defer events.close()
	require.NoError(t, events.unavailable)
	_ = events.follow([]string{dir}) // our own write raises an event on any file system
	go func() { assert.NoError(t, os.Mkdir(filepath.Join(dir, "new"), 0o700)) }()
	assert.True(t, events.changed(t.Context(), time.Hour))

	fresh := openInotify()
	defer fresh.close()
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	assert.False(t, fresh.changed(ctx, time.Hour))
}

func TestAFileSystemThatRaisesNoEventsIsNotTrusted(t *testing.T) {
	events := openInotify()
	defer events.close()
	assert.ErrorContains(t, events.follow([]string{"/proc/version"}), "a file system that others may change")
}

func TestALinkToNothingIsPolled(t *testing.T) {
	link, events := filepath.Join(t.TempDir(), "link"), openInotify()
	defer events.close()
	require.NoError(t, os.Symlink(filepath.Join(t.TempDir(), "absent"), link))
	assert.ErrorContains(t, events.follow([]string{link}), "a link to something that is missing")
}
