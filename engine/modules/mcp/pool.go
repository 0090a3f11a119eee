// Package mcp makes tools of what Model Context Protocol servers offer.
//
// A server is foreign. Its tools are outward and need approval whatever it claims, its
// definitions are checked before a model sees them, and its results taint. After its first
// list, a new or changed tool is held back until a person has accepted it. A grant or an
// approval covers one version of one tool of one server. A call is sent at most once: one
// that never left has failed, and one whose answer did not come is unknown.
//
// A server is started when it is first needed, and kept running from then on. It has at
// most one child at a time, and none outlives the service.
package mcp

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"sync"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/instance"
	"countersign/engine/internal/taint"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// topic is woken when another process or a person has asked for something.
const topic = "mcp"

// A Pool runs the servers of one home.
type Pool struct {
	db       *store.DB
	outbox   *relay.Outbox
	book     *approvals.Service
	settings func() *instance.Settings
	// grace is how long trouble is retried quietly.
	grace                    func() time.Duration
	firstPause, longestPause time.Duration
	dial                     func(ctx context.Context, network, address string) (net.Conn, error)

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	config  Config
	keepers map[string]*supervisor
	// last has each name's newest keeper's done, also after the name was removed.
	last     map[string]<-chan struct{}
	sets     []module.Toolset
	revision int64
}

// New returns a pool without servers. The functions return the current value each time;
// grace is how long trouble is retried before people are told.
func New(db *store.DB, outbox *relay.Outbox, book *approvals.Service, settings func() *instance.Settings, grace func() time.Duration) *Pool {
	p := &Pool{
		db: db, outbox: outbox, book: book, settings: settings, grace: grace,
		firstPause: time.Second, longestPause: 5 * time.Minute, last: map[string]<-chan struct{}{},
	}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Apply puts resolved settings in force when tx commits. It starts no server, but for one
// that is in trouble and whose settings have changed.
func (p *Pool) Apply(tx *store.Tx, c Config) error {
	p.mu.Lock()
	before := p.keepers
	p.mu.Unlock()
	if err := p.forgetOthers(tx, c); err != nil {
		return err
	}
	if before == nil { // what was asked of an earlier process starts nothing
		if err := tx.Exec(`UPDATE mcp_servers SET answered = asked`); err != nil {
			return err
		}
	}
	if err := taint.CloseFolders(tx); err != nil {
		return err
	}
	next := map[string]*supervisor{}
	for _, name := range c.Names() {
		if err := (target{name: name, Server: c[name]}).openFolders(tx); err != nil {
			return err
		}
		if k := before[name]; k != nil && same(*k.Server, *c[name]) {
			next[name] = k
			continue
		}
		k := &supervisor{
			pool: p, target: target{name, c[name], p.db.Secrets, p.dial},
			asks: make(chan ask), stirred: make(chan struct{}, 1), done: make(chan struct{}),
		}
		troubled, err := k.enrol(tx)
		if err != nil {
			return err
		}
		k.eager, next[name] = troubled && before != nil, k
	}
	tx.AfterCommit(func() { p.replace(c, next) })
	return nil
}

func same(a, b Server) bool {
	// A server need not stop because another has a new workspace; its program has just been checked against that.
	a.Description, a.workspaces = b.Description, b.workspaces
	return reflect.DeepEqual(a, b)
}

func (p *Pool) replace(c Config, next map[string]*supervisor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, k := range p.keepers {
		if next[name] != k {
			k.retire()
		}
	}
	for name, k := range next {
		if p.keepers[name] != k {
			k.inOffice, k.retire = context.WithCancel(p.life)
			predecessor := p.last[name]
			p.last[name] = k.done
			p.workers.Go(func() { k.run(predecessor) })
		}
	}
	p.config, p.keepers = c, next
	p.publish()
}

// publish needs the lock.
func (p *Pool) publish() {
	p.sets = p.config.Toolsets()
	for i, name := range p.config.Names() {
		connect := func(ctx context.Context) error { return p.Connect(ctx, name) }
		p.sets[i].Connect, p.sets[i].Held = connect, p.Held
		p.sets[i].Try = func(ctx context.Context, _ string) []health.Result {
			if err := connect(ctx); err != nil {
				return []health.Result{health.Failure("", toolsetPrefix+name+": "+text.Sentence(err.Error()), "")}
			}
			return nil
		}
		for _, d := range p.keepers[name].tools.tools {
			if !d.Held {
				p.sets[i].Tools = append(p.sets[i].Tools, p.tool(name, d))
			}
		}
	}
	p.revision++
}

// Run does what the CLI asks until ctx ends, and returns once every child is gone.
func (p *Pool) Run(ctx context.Context) {
	taken := map[string]int64{}
	p.db.Work(ctx, topic, func(ctx context.Context) (time.Time, error) {
		p.wakeSupervisors()
		requests, err := openRequests(p.db)
		for _, r := range requests {
			if taken[r.server] != r.number {
				taken[r.server] = r.number
				p.workers.Go(func() {
					_, _ = p.ask(ctx, r.server, toTry) // the server's row has the outcome
					logUnsaved(r.server, p.db.WriteRetry(ctx, r.answer))
				})
			}
		}
		return time.Time{}, err
	})
	p.end()
	p.workers.Wait()
}

// Toolsets returns every server's set, with its tools as they were last seen, less those that are held back.
func (p *Pool) Toolsets() ([]module.Toolset, int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sets, p.revision
}

// Connect brings one set up to date, and starts its server if need be. An error holds no
// text of the server's.
func (p *Pool) Connect(ctx context.Context, set string) error {
	_, err := p.ask(ctx, strings.TrimPrefix(set, toolsetPrefix), toLook)
	return err
}

// ask waits for the server's keeper. No error wraps that of ctx, which would make a call
// that never left count as unknown.
func (p *Pool) ask(ctx context.Context, name string, why purpose) (lease, error) {
	a := ask{purpose: why, at: time.Now(), reply: make(chan lease), abandoned: ctx.Done()}
	for p.life.Err() == nil && ctx.Err() == nil {
		p.mu.Lock()
		k := p.keepers[name]
		p.mu.Unlock()
		if k == nil {
			return lease{}, fmt.Errorf("the MCP server %s is no longer configured", name)
		}
		select {
		case k.asks <- a:
		case <-k.inOffice.Done():
			continue
		case <-ctx.Done():
			continue
		}
		select {
		case got := <-a.reply:
			if got.connection != nil {
				return got, nil
			}
			if k.inOffice.Err() == nil {
				return got, fmt.Errorf("the MCP server %s is not available: %w", name, got.problem)
			}
		case <-ctx.Done():
		}
	}
	return lease{}, errors.New("the wait for the MCP server " + name + " was stopped")
}
