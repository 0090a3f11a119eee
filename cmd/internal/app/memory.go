package app

import (
	"runtime/debug"
	"runtime/metrics"
)

const (
	// A service is at rest once it has allocated less than restBytes for each of restLooks.
	restBytes = 128 << 10
	restLooks = 3
	// worthBytes keeps the looks themselves from causing a collection more than every few minutes.
	worthBytes = 4 << 20
)

// A heap remembers how much had been allocated at the last look, and at the last return.
type heap struct {
	last, returned uint64
	quietLooks     int
}

// returnAtRest gives what work has left behind back to the system. By itself, the runtime
// keeps it for minutes, and several MiB for good.
func (h *heap) returnAtRest() {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(allocated)
	now := allocated[0].Value.Uint64()
	if h.quietLooks++; now-h.last >= restBytes {
		h.quietLooks = 0
	}
	if h.last = now; h.quietLooks >= restLooks && now-h.returned > worthBytes {
		debug.FreeOSMemory()
		h.returned = now
	}
}
