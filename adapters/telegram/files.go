package telegram

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"countersign/channel"
)

const (
	maxUploadBytes   = 50 << 20
	maxPhotoBytes    = 10 << 20
	maxDownloadBytes = 20 << 20
	transferTimeout  = 5 * time.Minute
)

func (a *adapter) SendFile(ctx context.Context, to channel.Place, f channel.File) (channel.Ref, error) {
	topic, err := topicOf(to)
	if err != nil {
		return channel.Ref{}, err
	}
	if len(f.Data) > maxUploadBytes {
		return channel.Ref{}, failure(channel.Refused, fileTooBig)
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	upload := func() models.InputFile {
		return &models.InputFileUpload{Filename: headerSafe(f.Name), Data: bytes.NewReader(f.Data)}
	}
	if f.Inline && len(f.Data) <= maxPhotoBytes {
		posted, err := a.api.SendPhoto(ctx, &bot.SendPhotoParams{DisableNotification: f.Silent, ChatID: to.Chat, MessageThreadID: topic, Photo: upload()})
		// What is too long or too narrow for a photo, such as a screenshot of a whole page, can still be a document.
		if !says(err, "photo_invalid_dimensions", "image_process_failed") {
			return a.outcome(to, posted, err)
		}
	}
	posted, err := a.api.SendDocument(ctx, &bot.SendDocumentParams{
		DisableNotification:         f.Silent,
		ChatID:                      to.Chat,
		MessageThreadID:             topic,
		Document:                    upload(),
		DisableContentTypeDetection: true,
	})
	return a.outcome(to, posted, err)
}

// headerSafe returns a name that can stand in a header of the upload.
func headerSafe(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, cmp.Or(name, "file"))
}

func (a *adapter) Download(ctx context.Context, attachment channel.Attachment) (io.ReadCloser, error) {
	if attachment.Size > maxDownloadBytes {
		return nil, failure(channel.Refused, fileTooBig)
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	body, err := a.openFile(ctx, attachment.ID)
	if err != nil {
		cancel()
		return nil, err
	}
	return &download{body: http.MaxBytesReader(nil, body, maxDownloadBytes), cancel: cancel, explain: a.explain}, nil
}

func (a *adapter) openFile(ctx context.Context, id string) (io.ReadCloser, error) {
	lookup, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	found, err := a.api.GetFile(lookup, &bot.GetFileParams{FileID: id})
	if err != nil {
		return nil, a.downloadError(err)
	}
	link := a.api.FileDownloadLink(&models.File{FilePath: (&url.URL{Path: found.FilePath}).EscapedPath()})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return nil, a.explain.unreadable(err)
	}
	resp, err := a.api.roundTrip(req)
	if err != nil {
		return nil, a.downloadError(err)
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, a.downloadError(&answerError{status: resp.StatusCode})
	}
	return resp.Body, nil
}

// downloadError keeps the 404 of one missing file from counting as a closed channel.
func (a *adapter) downloadError(err error) error {
	failed := a.explain.request(err)
	if failed.Failure == channel.ChannelClosed && !hasStatus(err, http.StatusUnauthorized) {
		return a.explain.refused(err)
	}
	return failed
}

// A download is a file's content. If it is cut short or too big, reading it ends in an error.
type download struct {
	body    io.ReadCloser
	cancel  context.CancelFunc
	explain explainer
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return n, failure(channel.Refused, fileTooBig)
	}
	return n, d.explain.request(&wireError{written: true, err: err})
}

func (d *download) Close() error {
	defer d.cancel()
	return d.body.Close()
}
