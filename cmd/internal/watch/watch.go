// Package watch paces a poll of files, so that it rests while nothing happens to them.
//
// The kernel's events only say when to look. What has changed is for the poll to find out,
// so an event that is lost delays a change and loses none.
package watch

import (
	"context"
	"log/slog"
	"time"

	"countersign/store"
)

const (
	// period is the time between two looks while something happens.
	period = 500 * time.Millisecond
	// looksAfter follow the last event, as a commit shows only after its write has been synced.
	looksAfter = 4
	// longestRest covers what raises no event, such as a link higher up in a path that is replaced.
	longestRest = 10 * time.Second
	// gather lets the rest of a change arrive before the first look at it.
	gather = 25 * time.Millisecond
)

// A source says whether anything has happened to some files.
type source interface {
	// follow adds paths, and returns why their changes may go unseen.
	follow(paths []string) error
	// changed reports whether anything has happened since it was last asked, and waits that long for it.
	changed(ctx context.Context, wait time.Duration) bool
}

// Run calls look now, soon after anything happens to one of the paths or directly in it, and
// every ten seconds otherwise, until ctx ends. Where the kernel cannot tell, as on a network
// file system, it calls look twice a second. A path need not exist.
func Run(ctx context.Context, paths func() []string, look func()) {
	events := openInotify()
	defer events.close()
	pace(ctx, events, paths, look)
}

func pace(ctx context.Context, events source, paths func() []string, look func()) {
	wasBlind := false
	for looksLeft := looksAfter; ctx.Err() == nil; {
		// Before the look, so that no change falls between the two.
		blind := events.follow(paths())
		if blind != nil && !wasBlind {
			slog.Info("files are looked at twice a second, as the kernel cannot report their changes", "cause", blind)
		}
		wasBlind = blind != nil
		look()
		switch {
		case looksLeft > 0 || blind != nil:
			store.Sleep(ctx, period)
			if looksLeft--; events.changed(ctx, 0) {
				looksLeft = looksAfter
			}
		case events.changed(ctx, longestRest):
			store.Sleep(ctx, gather)
			looksLeft = looksAfter
		}
	}
}
