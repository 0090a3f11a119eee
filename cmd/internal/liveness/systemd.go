package liveness

import (
	"context"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"

	"countersign/store"
)

const notifyTimeout = time.Second

// A Supervisor is the systemd that started this process. The zero value is none.
type Supervisor struct {
	socket string
	// watchdog is how long it waits for a ping, or zero if it wants none.
	watchdog time.Duration
}

// TakeSupervisor reads the supervisor from the environment and removes it from there, so
// that no child can speak for the service.
func TakeSupervisor() Supervisor {
	take := func(name string) string {
		defer os.Unsetenv(name)
		return os.Getenv(name)
	}
	s := Supervisor{socket: take("NOTIFY_SOCKET")}
	micros, err := strconv.ParseInt(take("WATCHDOG_USEC"), 10, 64)
	if pid := take("WATCHDOG_PID"); err == nil && (pid == "" || pid == strconv.Itoa(os.Getpid())) {
		s.watchdog = time.Duration(micros) * time.Microsecond
	}
	return s
}

// run says that the service is ready, pings while it is not hung, and says when it stops.
func (s Supervisor) run(ctx context.Context, examine func(context.Context) *Fault) {
	if s.socket == "" {
		return
	}
	s.notify("READY=1")
	for s.watchdog > 0 && store.Sleep(ctx, s.watchdog/5) {
		switch fault := examine(ctx); {
		case ctx.Err() != nil:
		case fault == nil:
			s.notify("WATCHDOG=1\nSTATUS=Working")
		case fault.hung:
			slog.Error("the watchdog is not pinged, so systemd will restart the service if this lasts", "cause", fault.String())
			s.notify("STATUS=Hung: " + fault.Summary)
		default:
			s.notify("WATCHDOG=1\nSTATUS=Running, but " + fault.Summary)
		}
	}
	<-ctx.Done()
	s.notify("STOPPING=1")
}

// notify connects each time, as systemd may have made its socket anew.
func (s Supervisor) notify(state string) {
	conn, err := net.DialTimeout("unixgram", s.socket, notifyTimeout)
	if err == nil {
		defer conn.Close()
		if err = conn.SetWriteDeadline(time.Now().Add(notifyTimeout)); err == nil {
			_, err = conn.Write([]byte(state))
		}
	}
	if err != nil {
		slog.Error("systemd could not be notified; check NOTIFY_SOCKET", "error", err)
	}
}
