package remote_test

import (
	"maps"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/approvals"
)

// By the standard, MOVE deletes the target first. rclone answers 403 if its rename then fails.
func TestARefusedReplacementHasFailedOnlyIfTheOldFileIsIntact(t *testing.T) {
	var s *site
	var deletes atomic.Bool
	s = newWebDAV(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != "MOVE" {
			return false
		}
		if deletes.Load() {
			assert.NoError(t, os.Remove(s.path("a.txt")))
		}
		w.WriteHeader(http.StatusForbidden)
		return true
	})
	inWorld(t, s, func(t *testing.T, w *world) {
		s.put("a.txt", "old")
		w.upload("a.txt", "new", "overwrite", true)
		assert.Contains(t, w.press("Approve"), "nothing was uploaded")
		assert.Equal(t, map[string]string{"a.txt": "old"}, s.files())

		deletes.Store(true)
		w.upload("a.txt", "newer", "overwrite", true)
		assert.Contains(t, w.press("Approve"), "still there as box:/.countersign-")
		assert.Equal(t, approvals.Unknown, w.Proposal("p2").State)
		assert.Equal(t, []string{"newer"}, slices.Collect(maps.Values(s.files())), "the upload is all that is left")
	})
}

func TestNextcloudMayRefuseAReplacementThatItHasMade(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, cloud *nextcloud) {
		cloud.change(func() { cloud.losesLock = true })
		w.upload("week 1.md", "Corrected.", "overwrite", true)
		assert.NotContains(t, w.press("Approve"), "nothing was uploaded")
		assert.Equal(t, approvals.Unknown, w.Proposal("p1").State)
	})
}

func TestAFailedUploadNamesTheFolderThatItMade(t *testing.T) {
	onEachProtocol(t, func(t *testing.T, w *world) {
		w.upload("2027/Q1/a.txt", "whole")
		w.site.once(writing, hangUp)
		assert.Regexp(t, "nothing was uploaded.*The new folder box:/2027/Q1 stays", w.press("Approve"))
		assert.Empty(t, w.site.files())
	})
}

func TestANameThatNextcloudRefusesLeavesNothing(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, cloud *nextcloud) {
		w.upload("a.part", "a")
		assert.Regexp(t, "nothing was uploaded.*check the name", w.press("Approve"))
		assert.Len(t, cloud.files(), 1)
	})
}
