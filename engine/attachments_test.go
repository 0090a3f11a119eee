package engine_test

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/store"
)

func (w *world) putInWorkspace(f channel.File) {
	folder := w.currentSettings().Get("ops").Workspace()
	require.NoError(w.t, os.MkdirAll(folder, 0o700))
	require.NoError(w.t, os.WriteFile(filepath.Join(folder, f.Name), f.Data, 0o600))
}

// filesToAttach puts files of random bytes in the workspace, and returns them with the message that has them attached.
func (w *world) filesToAttach(count, size int) (files []channel.File, message string) {
	for i := range count {
		f := channel.File{Name: fmt.Sprintf("%02d.bin", i), Data: make([]byte, size)}
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(f.Data) // it never fails
		w.putInWorkspace(f)
		files, message = append(files, f), message+`call file_attach {"path":"`+f.Name+`"}`+"\n"
	}
	return files, message
}

func (w *world) filesPosted(at channel.Place) (files []channel.File) {
	for _, post := range w.chat.Posts(at) {
		if post.File != nil {
			files = append(files, *post.File)
		}
	}
	return files
}

// largestCommit returns the most bytes that one commit wrote to the database's log while work ran.
func (w *world) largestCommit(work func()) (largest int) {
	path, err := store.Value[string](w.db, `SELECT file FROM pragma_database_list`)
	require.NoError(w.t, err)
	other, err := sql.Open("sqlite", path)
	require.NoError(w.t, err)
	defer other.Close()
	// An open read keeps the log from starting afresh.
	read, err := other.Begin()
	require.NoError(w.t, err)
	defer func() { require.NoError(w.t, read.Rollback()) }()
	require.NoError(w.t, read.QueryRow(`SELECT count(*) FROM people`).Scan(new(int)))
	work()

	log, err := os.ReadFile(path + "-wal")
	require.NoError(w.t, err)
	const logHeader, frameHeader = 32, 24
	frame, written := frameHeader+int(binary.BigEndian.Uint32(log[8:])), 0
	for at := logHeader; at+frame <= len(log); at += frame {
		written += frame
		if endsCommit := binary.BigEndian.Uint32(log[at+4:]) != 0; endsCommit {
			largest, written = max(largest, written), 0
		}
	}
	return largest
}

func TestLargeAttachmentsAreWrittenInSmallCommits(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		files, message := w.filesToAttach(5, 10<<20)
		largest := w.largestCommit(func() { w.say(alice, dm(alice), message) })
		assert.Less(t, largest, 1<<20)
		assert.True(t, assert.ObjectsAreEqual(files, w.filesPosted(dm(alice))), "the files arrive whole")
	})
}

func TestAttachmentsOutliveACrashAndRetentionUntilTheyAreDelivered(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		files, message := w.filesToAttach(2, 300_000)
		w.chat.OnSend(func(channel.Message) (bool, error) { return false, &channel.Error{Failure: channel.NotSent} })
		w.say(carol, dm(carol), message)
		w.sweepAfter(40, 30)
		w.crash(time.Minute)
		assert.True(t, assert.ObjectsAreEqual(files, w.filesPosted(dm(carol))), "the files arrive whole")

		w.sweepAfter(40, 30)
		_, bytes := w.sizeBesideAudit()
		assert.Less(t, bytes, w.sizeWhenNew()+300_000, "their bytes go with the delivery")
	})
}

func (w *world) sizeWhenNew() int {
	fresh := newWorld(w.t)
	fresh.start(filepath.Join(fresh.dir, "countersign.db"))
	defer fresh.stop()
	_, bytes := fresh.sizeBesideAudit()
	return bytes
}

func TestAttachmentsPastTheLimitAreRefusedAndNotStored(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		files, message := w.filesToAttach(12, 1000)
		assert.Contains(t, w.say(alice, dm(alice), message), "as many files as it can carry")
		assert.Equal(t, files[:10], w.filesPosted(dm(alice)))
		assert.Equal(t, 10, w.rowsIn("file_chunks"))
	})
}

func TestApprovedAttachmentArrives(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("file_attach", approvals.Approve)
		files, message := w.filesToAttach(1, 1000)
		w.say(carol, dm(carol), strings.TrimSpace(message))
		w.press(alice, w.card(alice), "Approve")
		assert.Equal(t, files, w.filesPosted(dm(carol)))
	})
}

// BenchmarkWriterBesideAttachments reports the longest that a small write takes while an
// answer with five 10 MiB attachments is stored and sent. Give it -benchtime 3x.
func BenchmarkWriterBesideAttachments(b *testing.B) {
	w := newWorld(b)
	w.open(filepath.Join(w.dir, "countersign.db"))
	defer w.stop()
	_, message := w.filesToAttach(5, 10<<20)
	var longest time.Duration
	for round := 1; b.Loop(); round++ {
		w.chat.SayAs(carol, dm(carol), message)
		for w.rowsIn(`outbox WHERE state = 'delivered' AND kind = 'answer'`) < round {
			start := time.Now()
			require.NoError(b, w.db.Write(b.Context(), func(tx *store.Tx) error {
				return tx.Exec(`INSERT OR REPLACE INTO cursors VALUES ('other', 'at', ?)`, start.String())
			}))
			longest = max(longest, time.Since(start))
			time.Sleep(2 * time.Millisecond)
		}
	}
	b.ReportMetric(float64(longest.Microseconds())/1000, "longest-wait-ms")
}
