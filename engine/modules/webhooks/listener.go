package webhooks

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"countersign/engine/internal/workflow"
	"countersign/engine/module"
	"countersign/store"
)

const (
	// maxConnections times maxBodyBytes is the most memory that senders can claim. More connections wait their turn.
	maxConnections = 128
	maxHeaderBytes = 32 << 10
	headerTimeout  = 5 * time.Second
	readTimeout    = 15 * time.Second
	storeTimeout   = 30 * time.Second
	listenAgain    = 5 * time.Second

	listenCode   = "listen"
	settingsCode = "settings"
)

// A listener keeps the server in step with the settings.
type listener struct {
	*module.Host
	handler *handler
	// server is nil unless it serves at the setting inForce. ended is closed when it no longer does.
	server  *http.Server
	inForce string
	ended   chan struct{}
}

const listenerTopic store.Topic = "webhooks-listener"

// listen serves deliveries until ctx ends. Each reload wakes it.
func listen(ctx context.Context, h *module.Host) {
	l := &listener{Host: h, handler: newHandler(h)}
	defer l.stop(ctx)
	h.DB.Work(ctx, listenerTopic, l.step)
}

func (l *listener) step(ctx context.Context) (again time.Time, err error) {
	tables := l.Settings().Tables
	wanted := ingressOf(tables).Listen
	if len(configOf(tables)) == 0 {
		wanted = off
	}
	select {
	case <-l.ended:
		l.stop(ctx)
	default:
	}
	var failure error
	if wanted != l.inForce {
		l.stop(ctx)
		if failure = l.start(ctx, wanted); failure != nil {
			again = time.Now().Add(listenAgain)
		}
	}
	return again, l.DB.Write(ctx, func(tx *store.Tx) error {
		if err := l.record(tx, failure); err != nil {
			return err
		}
		if err := checkNames(tx, l.Host); err != nil {
			return err
		}
		return l.Workflow.PastUnreadable(tx, func() error { return warnOfOrphans(tx, l.Host) })
	})
}

func (l *listener) start(ctx context.Context, address string) error {
	if address == off {
		return nil
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	server, ended := &http.Server{
		Addr: socket.Addr().String(), Handler: l.handler, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: readTimeout + storeTimeout,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}, make(chan struct{})
	// In a storm Alertmanager opens a connection for each group. Left idle, they would take every place.
	server.SetKeepAlivesEnabled(false)
	l.server, l.inForce, l.ended = server, address, ended
	slog.Info("webhooks are served", "address", server.Addr)
	go func() {
		defer l.DB.Wake(listenerTopic)
		defer close(ended)
		if err := server.Serve(netutil.LimitListener(socket, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the webhooks' listener has failed", "error", err)
		}
	}()
	return nil
}

// stop lets the deliveries under way be stored and answered.
func (l *listener) stop(ctx context.Context) {
	if l.server == nil {
		return
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), headerTimeout)
	defer cancel()
	if l.server.Shutdown(grace) != nil {
		_ = l.server.Close() // it fails only if the listener has been closed, as Shutdown does first
	}
	<-l.ended
	l.server, l.inForce, l.ended = nil, "", nil
}

// record stores where deliveries are taken, and tells people when that fails or works again.
func (l *listener) record(tx *store.Tx, failure error) error {
	var address string
	if l.server != nil {
		address = l.server.Addr
	}
	if err := tx.Exec(`INSERT INTO webhook_listener VALUES (1, ?1) ON CONFLICT DO UPDATE SET address = ?1 WHERE address != ?1`, address); err != nil {
		return err
	}
	if failure != nil {
		return report(tx, l.Outbox, "", &trouble{
			Code: listenCode, Cause: "No delivery can arrive: " + failure.Error() + ".", Remedy: "Free the address, or change ingress.listen.",
		})
	}
	if had, err := forgetTrouble(tx, "", listenCode); err != nil || !had || address == "" {
		return err
	}
	return l.Outbox.Notify(tx, workflow.Notice("", "✅ Webhooks are served again, at "+address+"."))
}

// checkNames tells people of a webhook whose agent or address does not exist, before a delivery meets that.
func checkNames(tx *store.Tx, h *module.Host) error {
	names, err := h.Workflow.Names(tx)
	if err != nil {
		return err
	}
	config := configOf(h.Settings().Tables)
	for _, name := range config.names() {
		if wrong := config[name].wrongName(names, h.Agents().Default); wrong != nil {
			err = report(tx, h.Outbox, name, wrong)
		} else {
			_, err = forgetTrouble(tx, name, settingsCode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
