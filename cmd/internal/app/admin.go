package app

import (
	"context"
	"sync"
	"time"

	"countersign/cmd/internal/admin"
	"countersign/store/health"
)

// serveAdmin runs the admin page, and starts it anew when its settings change.
func (r *running) serveAdmin(ctx context.Context) {
	var serving sync.WaitGroup
	var inForce admin.Config
	stop := func() {}
	// Putting settings in force wakes every worker.
	r.DB.Work(ctx, "admin", func(ctx context.Context) (time.Time, error) {
		if err := r.DB.Write(ctx, admin.VoidPasses); err != nil || r.App.Config().Admin == inForce {
			return time.Time{}, err
		}
		stop()
		serving.Wait()
		inForce = r.App.Config().Admin
		server := &admin.Server{
			Config: inForce, Host: r.Host,
			Doctor:    func(ctx context.Context) []health.Result { return r.Doctor(ctx, r.App) },
			Listening: func(base string) { r.Listening(ctx, r.App, base) },
		}
		lasting, cancel := context.WithCancel(ctx)
		stop = cancel
		serving.Go(func() { server.Run(lasting) })
		return time.Time{}, nil
	})
	stop()
	serving.Wait()
}
