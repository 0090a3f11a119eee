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
	. "countersign/engine/internal/enginetest"
	"countersign/store"
)

func putInWorkspace(w *World, f channel.File) {
	folder := w.Settings().Get("ops").Workspace()
	require.NoError(w.T, os.MkdirAll(folder, 0o700))
	require.NoError(w.T, os.WriteFile(filepath.Join(folder, f.Name), f.Data, 0o600))
}

// filesToAttach puts files of random bytes in the workspace, and returns them with the message that has them attached.
func filesToAttach(w *World, count, size int) (files []channel.File, message string) {
	for i := range count {
		f := channel.File{Name: fmt.Sprintf("%02d.bin", i), Data: make([]byte, size)}
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(f.Data) // it never fails
		putInWorkspace(w, f)
		files, message = append(files, f), message+`call file_attach {"path":"`+f.Name+`"}`+"\n"
	}
	return files, message
}

func filesPosted(w *World, at channel.Place) (files []channel.File) {
	for _, post := range w.Chat.Posts(at) {
		if post.File != nil {
			files = append(files, *post.File)
		}
	}
	return files
}

// largestCommit returns the most bytes that one commit wrote to the database's log while work ran.
func largestCommit(w *World, work func()) (largest int) {
	path, err := store.Value[string](w.DB, `SELECT file FROM pragma_database_list`)
	require.NoError(w.T, err)
	other, err := sql.Open("sqlite", path)
	require.NoError(w.T, err)
	defer other.Close()
	// An open read keeps the log from starting afresh.
	read, err := other.Begin()
	require.NoError(w.T, err)
	defer func() { require.NoError(w.T, read.Rollback()) }()
	require.NoError(w.T, read.QueryRow(`SELECT count(*) FROM people`).Scan(new(int)))
	work()

	log, err := os.ReadFile(path + "-wal")
	require.NoError(w.T, err)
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
	InWorld(t, modules, func(t *testing.T, w *World) {
		files, message := filesToAttach(w, 5, 10<<20)
		largest := largestCommit(w, func() { w.Say(Alice, DM(Alice), message) })
		assert.Less(t, largest, 1<<20)
		assert.True(t, assert.ObjectsAreEqual(files, filesPosted(w, DM(Alice))), "the files arrive whole")
	})
}

func TestAttachmentsOutliveACrashAndRetentionUntilTheyAreDelivered(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		files, message := filesToAttach(w, 2, 300_000)
		w.Chat.OnSend(func(channel.Message) (bool, error) { return false, &channel.Error{Failure: channel.NotSent} })
		w.Say(Carol, DM(Carol), message)
		w.SweepAfter(40, 30)
		w.Crash(time.Minute)
		assert.True(t, assert.ObjectsAreEqual(files, filesPosted(w, DM(Carol))), "the files arrive whole")

		w.SweepAfter(40, 30)
		_, bytes := sizeBesideAudit(w)
		assert.Less(t, bytes, sizeWhenNew(w)+300_000, "their bytes go with the delivery")
	})
}

func sizeWhenNew(w *World) int {
	fresh := NewWorld(w.T, modules)
	fresh.Start(filepath.Join(fresh.Dir, "countersign.db"))
	defer fresh.Stop()
	_, bytes := sizeBesideAudit(fresh)
	return bytes
}

func TestAttachmentsPastTheLimitAreRefusedAndNotStored(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		files, message := filesToAttach(w, 12, 1000)
		assert.Contains(t, w.Say(Alice, DM(Alice), message), "as many files as it can carry")
		assert.Equal(t, files[:10], filesPosted(w, DM(Alice)))
		assert.Equal(t, 10, w.CountRows("file_chunks"))
	})
}

func TestApprovedAttachmentArrives(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.SetPolicy("file_attach", approvals.Approve)
		files, message := filesToAttach(w, 1, 1000)
		w.Say(Carol, DM(Carol), strings.TrimSpace(message))
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Equal(t, files, filesPosted(w, DM(Carol)))
	})
}

// BenchmarkWriterBesideAttachments reports the longest that a small write takes while an
// answer with five 10 MiB attachments is stored and sent. Give it -benchtime 3x.
func BenchmarkWriterBesideAttachments(b *testing.B) {
	w := NewWorld(b, modules)
	w.Open(filepath.Join(w.Dir, "countersign.db"))
	defer w.Stop()
	_, message := filesToAttach(w, 5, 10<<20)
	var longest time.Duration
	for round := 1; b.Loop(); round++ {
		w.Chat.SayAs(Carol, DM(Carol), message)
		for w.CountRows(`outbox WHERE state = 'delivered' AND kind = 'answer'`) < round {
			start := time.Now()
			require.NoError(b, w.DB.Write(b.Context(), func(tx *store.Tx) error {
				return tx.Exec(`INSERT OR REPLACE INTO cursors VALUES ('other', 'at', ?)`, start.String())
			}))
			longest = max(longest, time.Since(start))
			time.Sleep(2 * time.Millisecond)
		}
	}
	b.ReportMetric(float64(longest.Microseconds())/1000, "longest-wait-ms")
}
