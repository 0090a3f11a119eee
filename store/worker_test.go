package store_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"countersign/store"
)

func TestBackoffDoublesUpToTheLongestWait(t *testing.T) {
	for attempt, seconds := range map[int]time.Duration{-1: 1, 0: 1, 1: 2, 4: 16, 5: 30, 34: 30, 64: 30, math.MaxInt: 30} {
		assert.Equal(t, seconds*time.Second, store.Backoff(attempt, time.Second, 30*time.Second), "attempt %d", attempt)
	}
}
