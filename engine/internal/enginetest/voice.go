package enginetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"

	"countersign/channel"
	"countersign/engine/model"
)

// Record returns a voice note that a chat without threads can deliver.
func (w *World) Record(data []byte, seconds int) channel.Attachment {
	id := rand.Text()
	w.recordings.Store(id, data)
	return channel.Attachment{ID: id, Name: "voice.oga", Type: "audio/ogg", Size: int64(len(data)), Voice: true, Seconds: seconds}
}

func (t tapped) Download(ctx context.Context, a channel.Attachment) (io.ReadCloser, error) {
	if data, found := t.world.recordings.Load(a.ID); found {
		return io.NopCloser(bytes.NewReader(data.([]byte))), nil
	}
	return t.Fake.Download(ctx, a)
}

// SetTranscriber turns voice notes on, or with nil off.
func (w *World) SetTranscriber(t model.Transcriber) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.transcriber = t
}

func (w *World) currentTranscriber() model.Transcriber {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.transcriber
}
