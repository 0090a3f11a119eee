package chromium

import (
	"context"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"

	"countersign/store"
)

const (
	// framePace is the least time between frames, and how often a viewer's wait looks for one.
	framePace = 50 * time.Millisecond
	// castLasts is how long frames are made after the last one was asked for.
	castLasts = 15 * time.Second
)

// A Frame is a picture of the window, as a JPEG file. Each has a higher number than the one before.
type Frame struct {
	Number int64
	JPEG   []byte
}

type screencast struct {
	// of is the tab that sends frames, if any.
	of     *tab
	asked  time.Time
	newest Frame
}

// NextFrame waits for a frame whose number is above after. A page that stands still gives none, and the frame is empty once patience has run out.
func (b *Browser) NextFrame(ctx context.Context, after int64, patience time.Duration) (Frame, error) {
	t, err := b.current(ctx)
	if err != nil {
		return Frame{}, err
	}
	b.mu.Lock()
	running := b.cast.of == t
	b.cast.of, b.cast.asked = t, time.Now()
	b.mu.Unlock()
	if !running {
		_, _ = cdp.Call(ctx, t, page.StopScreencast, cdp.Empty{}) // it may have been running before another tab came
		_, err := cdp.Call(ctx, t, page.StartScreencast, page.StartScreencastParams{
			Format: page.StartScreencastFormatJpeg, Quality: new(int64(70)), SendLastFrame: new(true),
		})
		if err != nil {
			b.stopCast(t)
			return Frame{}, b.explain(ctx, err)
		}
	}
	for until := time.Now().Add(patience); ; {
		b.mu.Lock()
		newest := b.cast.newest
		b.mu.Unlock()
		if newest.Number > after {
			return newest, nil
		}
		if time.Now().After(until) || !store.Sleep(ctx, framePace) || b.Ended() != nil {
			return Frame{}, b.Ended()
		}
	}
}

func (b *Browser) stopCast(t *tab) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cast.of == t {
		b.cast.of = nil
	}
}

// onFrame keeps a frame, and asks for the next as long as someone is watching. Chromium sends no more until then.
func (b *Browser) onFrame(t *tab, frame *page.EventScreencastFrame) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cast.of != t {
		return
	}
	b.cast.newest = Frame{b.cast.newest.Number + 1, frame.Data}
	if time.Since(b.cast.asked) > castLasts {
		b.cast.of = nil
		return
	}
	time.AfterFunc(framePace, func() {
		_, _ = cdp.Call(b.life, t, page.ScreencastFrameAck, page.ScreencastFrameAckParams{SessionID: frame.SessionID}) // the tab may have gone
	})
}
