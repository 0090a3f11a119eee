package app

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"countersign/store"
)

const (
	restCheck = 2 * time.Second
	// The polls of a service at rest allocate less than restBytes between two checks.
	restBytes = 256 << 10
	// worthBytes keeps those polls from causing a collection more than every few minutes.
	worthBytes = 4 << 20
)

// returnMemory gives the heap that work has left behind back to the system once the service
// is at rest. By itself, the runtime keeps it for minutes, and several MiB for good.
func returnMemory(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var last, returned uint64
	for store.Tick(ctx, restCheck) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-last < restBytes && now-returned > worthBytes {
			debug.FreeOSMemory()
			returned = now
		}
		last = now
	}
}
