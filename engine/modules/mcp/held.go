package mcp

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/store"
)

func (c catalogue) heldNames() (names []string) {
	for _, d := range c.tools {
		if d.Held {
			names = append(names, d.Name)
		}
	}
	return names
}

// Held returns an error that is fit for a model if the named tool is held back, and otherwise nil.
func (p *Pool) Held(name string) error {
	server, _, _ := strings.Cut(name, separator)
	p.mu.Lock()
	defer p.mu.Unlock()
	if k := p.keepers[server]; k != nil {
		if d, _ := k.tools.find(name); d.Held {
			return heldError(server, name)
		}
	}
	return nil
}

func heldError(server, name string) error {
	return fmt.Errorf("%s is held back until an approver has accepted the server's new definition of it; "+
		"`countersign mcp diff %s` shows the operator what has changed", name, server)
}

// review sees to the card for held tools, and offers those that people have accepted meanwhile.
func (k *supervisor) review(inUse bool) {
	held, err := store.Values[string](k.pool.db, `SELECT name FROM mcp_tools WHERE server = ? AND held ORDER BY name`, k.name)
	if err != nil {
		logUnsaved(k.name, err)
		return
	}
	r, err := reviewOf(k.pool.db, k.name)
	if err != nil || len(held) == 0 && len(k.tools.heldNames()) == 0 && r.proposal == "" {
		logUnsaved(k.name, err)
		return
	}
	var next time.Time
	tools := k.tools
	err = k.write(func(tx *store.Tx) (err error) {
		if next, err = k.pool.putToPeople(tx, k.name, inUse); err == nil && !slices.Equal(held, k.tools.heldNames()) {
			tools.tools, err = storedTools(tx, k.name)
		}
		return err
	})
	if err != nil {
		logUnsaved(k.name, err)
		return
	}
	if k.reviewDue = nil; !next.IsZero() {
		k.reviewDue = time.After(time.Until(next))
	}
	if !slices.Equal(tools.heldNames(), k.tools.heldNames()) {
		k.offer(tools)
	}
}

// wakeSupervisors has each keeper look at what people may have decided.
func (p *Pool) wakeSupervisors() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range p.keepers {
		select {
		case k.stirred <- struct{}{}:
		default:
		}
	}
}
