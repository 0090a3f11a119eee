package channeltest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"countersign/channel"
)

// greeting is said until an adapter hears it. It is kept out of the events.
const greeting = "are you there"

var errStoreFailed = errors.New("the inbox could not store the batch")

// A record is what an adapter's Run has done so far. Its slices only grow.
type record struct {
	events    []channel.Event // accepted, without repeats
	refused   []channel.Event
	runErrors []error
	alive     int
	greeted   bool
}

// An inbox keeps in memory what the core keeps in its database.
type inbox struct {
	mu      sync.Mutex
	record  record
	cursors map[string]string
	// refusing is the text of an event that cannot be stored, if not empty.
	refusing string
}

func (in *inbox) Accept(ctx context.Context, b channel.Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	r := &in.record
	for _, e := range b.Events {
		if in.refusing != "" && e.Text == in.refusing {
			r.refused = append(r.refused, e)
			return errStoreFailed
		}
	}
	for _, e := range b.Events {
		switch {
		case e.Text == greeting:
			r.greeted = true
		case e.Kind == channel.Opened: // a service may announce a chat when it is first used
		case e.Kind == channel.Warning: // or warn of a fault that a case has caused
		case !slices.ContainsFunc(r.events, func(seen channel.Event) bool { return seen.ID == e.ID }):
			r.events = append(r.events, e)
		}
	}
	maps.Copy(in.cursors, b.Cursors)
	maps.DeleteFunc(in.cursors, func(_, value string) bool { return value == "" })
	return nil
}

func (in *inbox) Cursors(context.Context) (map[string]string, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return maps.Clone(in.cursors), nil
}

func (in *inbox) Alive() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.record.alive++
}

func (in *inbox) refuse(text string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusing = text
}

func (in *inbox) ended(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.record.runErrors = append(in.record.runErrors, err)
}

func (in *inbox) snapshot() record {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.record
}
