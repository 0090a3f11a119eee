package app

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/cmd/internal/config"
	"countersign/engine/commands"
)

// An opened channel has its adapter, which has not been run yet.
type opened struct {
	config.Channel
	adapter channel.Adapter
}

type liveLink struct {
	config.Channel
	link *relay.Conn
	stop context.CancelFunc
	done chan struct{}
}

// links runs one link for each channel.
type links struct {
	service *running
	desk    relay.Handler
	live    atomic.Pointer[map[string]*liveLink]
}

func newLinks(r *running) *links {
	l := &links{service: r, desk: commands.NewHandler(r.Host)}
	l.live.Store(&map[string]*liveLink{})
	return l
}

func (l *links) get(name string) *relay.Conn {
	if live := (*l.live.Load())[name]; live != nil {
		return live.link
	}
	return nil
}

// replace stops the links whose settings have changed or are gone, then starts the new
// ones. The others keep their connections. Calls must not overlap.
func (l *links) replace(channels []opened) {
	next := map[string]*liveLink{}
	var stopped []*liveLink
	for name, live := range *l.live.Load() {
		if slices.ContainsFunc(channels, func(ch opened) bool { return ch.Name == name && reflect.DeepEqual(ch.Settings, live.Settings) }) {
			next[name] = live
			continue
		}
		live.stop()
		stopped = append(stopped, live)
	}
	for _, live := range stopped {
		<-live.done
	}
	var fresh []func()
	for _, ch := range channels {
		if next[ch.Name] != nil {
			continue
		}
		ctx, stop := context.WithCancel(context.Background())
		live := &liveLink{Channel: ch.Channel, link: l.service.Outbox.Conn(l.service.DB, ch.Name, ch.adapter, l.desk), stop: stop, done: make(chan struct{})}
		next[ch.Name] = live
		fresh = append(fresh, func() {
			defer close(live.done)
			live.link.Run(ctx, func() { l.service.InputEnded(l.service.App) })
		})
	}
	l.live.Store(&next)
	for _, run := range fresh {
		go run()
	}
}
