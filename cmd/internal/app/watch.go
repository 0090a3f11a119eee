package app

import (
	"context"
	"path/filepath"
	"sync"

	"countersign/cmd/internal/watch"
	"countersign/store"
)

// watchHome is the service's one poll. It notices what people and other processes change in the home.
func (r *running) watchHome(ctx context.Context) {
	var asks sync.WaitGroup
	defer asks.Wait()
	asks.Go(func() { r.watchAsks(ctx) })
	home := r.App.Config().Home
	database, err := filepath.EvalSymlinks(home.Database())
	if err != nil {
		database = home.Database()
	}
	var tasks string
	var memory heap
	watch.Run(ctx, func() []string {
		return append(settingsPaths(home, *r.credentialFiles.Load()), home.Tasks(), database+"-wal")
	}, func() {
		r.DB.NoticeOtherWriters(ctx)
		if now := store.Fingerprint(home.Tasks()); now != tasks {
			tasks = now
			r.DB.WakeAll()
		}
		select {
		case r.changed <- struct{}{}:
		default:
		}
		memory.returnAtRest()
	})
}
