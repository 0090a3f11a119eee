package chromium

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"countersign/engine/internal/download"
)

const (
	// mostDownloads may wait to be taken. One more is cancelled and reported, and any after it only cancelled.
	mostDownloads = 5
	// downloadFolder is within the sandbox's /tmp.
	downloadFolder = "downloads"
)

var (
	errManyDownloads = fmt.Errorf("only %d downloads are taken at once", mostDownloads)
	errLargeDownload = fmt.Errorf("it is over %d MiB, the most that is saved", download.MaxBytes>>20)
	errBrokeOff      = errors.New("it broke off")
)

// A Download is a file that a page has given. Name and URL are the page's words.
type Download struct {
	Name, URL string
	// Failure says why there is no file.
	Failure error

	id    string
	ended bool
}

func (b *Browser) watchDownloads(ctx context.Context) error {
	allocator, release := chromedp.NewAllocatorContext(b.life, running{b.conn})
	listening, stop := chromedp.NewContext(allocator)
	context.AfterFunc(b.life, func() {
		stop()
		release()
	})
	if err := chromedp.ListenBrowser(listening, b.onDownload); err != nil {
		return err
	}
	_, err := cdp.Call(ctx, b.conn, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllowAndName, BrowserContextID: b.context, DownloadPath: "/tmp/" + downloadFolder, EventsEnabled: new(true),
	})
	return err
}

func (b *Browser) onDownload(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	cancel := func(d *Download, why error) {
		d.Failure, d.ended = why, true
		go cdp.Call(b.life, b.conn, browser.CancelDownload, browser.CancelDownloadParams{GUID: d.id, BrowserContextID: b.context}) //nolint:errcheck // it may have ended
	}
	switch event := event.(type) {
	case *browser.EventDownloadWillBegin:
		d := &Download{Name: event.SuggestedFilename, URL: event.URL, id: event.GUID}
		if len(b.downloads) >= mostDownloads {
			cancel(d, errManyDownloads)
		}
		if len(b.downloads) <= mostDownloads {
			b.downloads = append(b.downloads, d)
		}
	case *browser.EventDownloadProgress:
		i := slices.IndexFunc(b.downloads, func(d *Download) bool { return d.id == event.GUID && !d.ended })
		switch {
		case i < 0:
		case max(event.TotalBytes, event.ReceivedBytes) > download.MaxBytes:
			cancel(b.downloads[i], errLargeDownload)
		case event.State == browser.DownloadProgressStateCanceled:
			b.downloads[i].Failure, b.downloads[i].ended = errBrokeOff, true
		case event.State == browser.DownloadProgressStateCompleted:
			b.downloads[i].ended = true
		}
	}
}

// IsDownloading reports whether a download is under way.
func (b *Browser) IsDownloading() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.downloads, func(d *Download) bool { return !d.ended })
}

// TakeDownloads returns those that have ended since the last call.
func (b *Browser) TakeDownloads() (ended []Download) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.downloads = slices.DeleteFunc(b.downloads, func(d *Download) bool {
		if d.ended {
			ended = append(ended, *d)
		}
		return d.ended
	})
	return ended
}

// Open returns a download's file. It can be opened once, and takes the sandbox's memory until it is closed.
func (b *Browser) Open(d Download) (*os.File, error) {
	if d.Failure != nil {
		return nil, d.Failure
	}
	temp, err := b.process.Temp()
	if err != nil {
		return nil, errBrokeOff
	}
	defer temp.Close()
	name := path.Join(downloadFolder, d.id)
	defer temp.Remove(name) //nolint:errcheck // it goes with the sandbox at the latest
	file, err := temp.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errBrokeOff
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > download.MaxBytes {
		file.Close()
		return nil, errLargeDownload
	}
	return file, nil
}
