package identity

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"countersign/engine/agent"
	"countersign/store"
)

// A Move is an agent's change of id.
type Move struct{ From, To string }

// A Plan is how the folders differ from what is stored.
type Plan struct {
	// Moves happen all at once: one's From may be another's To.
	Moves []Move

	known []Identity
	pairs []pair
	// missing are the identities without a folder, under their new ids.
	missing []Identity
	// adopted are the agent ids found in a database that has no identities yet.
	adopted []string
}

// Compare reads the agents' folders in dir. It fails while any of them cannot be an agent's,
// as that may be one that was renamed.
func Compare(q store.Querier, dir string) (*Plan, error) {
	entries, err := agent.Entries(dir)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFolders, err)
	}
	p := &Plan{}
	if p.known, err = All(q); err != nil {
		return nil, err
	}
	var missing []Identity
	p.pairs, missing = match(p.known, entries)
	if len(p.known) == 0 {
		if p.adopted, err = storedIDs(q); err != nil {
			return nil, err
		}
		for _, id := range p.adopted {
			if !slices.ContainsFunc(entries, func(e agent.Entry) bool { return e.ID == id }) {
				missing = append(missing, Identity{ID: id, Folder: agent.Folder{Key: newKey()}})
			}
		}
	}
	for _, each := range p.pairs {
		if each.known != nil && each.known.ID != each.ID {
			p.Moves = append(p.Moves, Move{each.known.ID, each.ID})
		}
	}
	p.retire(missing)
	return p, nil
}

func (p *Plan) retire(missing []Identity) {
	taken := map[string]bool{}
	for _, i := range p.known {
		taken[i.ID] = true
	}
	for _, i := range missing {
		if IsGone(i.ID) {
			continue
		}
		i.Former = i.ID
		for n := 1; i.ID == i.Former || taken[i.ID]; n++ {
			i.ID = fmt.Sprint(i.Former, goneInfix, n)
		}
		p.Moves, p.missing = append(p.Moves, Move{i.Former, i.ID}), append(p.missing, i)
	}
}

// Empty reports whether the database is in step with the folders.
func (p *Plan) Empty() bool {
	return len(p.Moves) == 0 && !slices.ContainsFunc(p.pairs, func(each pair) bool { return each.known == nil || each.known.Folder != each.Folder })
}

// IDs returns the ids that the moves take away or give.
func (p *Plan) IDs() []string {
	var ids []string
	for _, m := range p.Moves {
		ids = append(ids, m.From, m.To)
	}
	return ids
}

// Follow returns the registry with the moves made. It leaves out the agents that are gone.
func (p *Plan) Follow(r *agent.Registry) *agent.Registry {
	moved := map[string]pair{}
	for _, each := range p.pairs {
		if each.known != nil {
			moved[each.known.ID] = each
		}
	}
	next := *r
	next.Agents = nil
	for _, a := range r.Agents {
		if to, stays := moved[a.ID]; stays {
			renamed := *a
			renamed.ID, renamed.Dir, renamed.Folder = to.ID, to.Dir, &to.Folder
			next.Agents = append(next.Agents, &renamed)
		}
	}
	slices.SortFunc(next.Agents, func(a, b *agent.Agent) int { return strings.Compare(a.ID, b.ID) })
	if to, stays := moved[r.Default]; stays {
		next.Default = to.ID
	}
	return &next
}

// An Arrival is a new agent, or one whose folder has been filled from another's.
type Arrival struct {
	ID string
	// CopyOf is the agent whose folder it is a copy of, if any.
	CopyOf string
	// Namesake is the agent that had its id before, if any.
	Namesake string
}

// Record stores the identities after the moves, and gives each folder a key of its own. A key
// reaches the disk before its row commits, and names the key that it is a copy of. So if the
// process is killed in between, the next comparison reaches the same result.
func (p *Plan) Record(tx *store.Tx) ([]Arrival, error) {
	for _, i := range p.missing {
		if err := i.save(tx); err != nil {
			return nil, err
		}
	}
	holders := map[string]string{} // the folder that has each key
	for n := range p.pairs {
		each := &p.pairs[n]
		each.giveKey(holders)
		if err := each.identity().save(tx); err != nil {
			return nil, err
		}
	}
	all, err := All(tx)
	if err != nil {
		return nil, err
	}
	var arrivals []Arrival
	for _, each := range p.pairs {
		isNew := each.known == nil && !slices.Contains(p.adopted, each.ID)
		if !isNew && (each.known == nil || each.CopyOf == "" || each.CopyOf == each.known.CopyOf) {
			continue
		}
		arrival := each.arrival(all)
		if err := inheritMarks(tx, each.Entry, arrival.CopyOf); err != nil {
			return nil, err
		}
		// An agent that has come back is announced as a move, and not as an arrival.
		if isNew || !IsGone(each.known.ID) {
			arrivals = append(arrivals, arrival)
		}
	}
	return arrivals, nil
}

// giveKey writes a key into a folder that has none, or has one that an earlier folder holds.
func (p *pair) giveKey(holders map[string]string) {
	// It may just have been given one under another name, through a link.
	if now, err := agent.ReadFolder(p.Dir); p.Key == "" && err == nil && now.Inode == p.Inode {
		p.Folder = now
	}
	hasOriginalsKey := p.known != nil && p.Key == p.known.CopyOf
	if holder, taken := holders[p.Key]; p.Key == "" || hasOriginalsKey || taken && !sameFile(holder, p.Dir) {
		next := agent.Folder{Key: newKey(), CopyOf: p.Key, Inode: p.Inode}
		if p.known != nil && p.known.Key != "" {
			if _, taken := holders[p.known.Key]; !taken {
				next.Key = p.known.Key
			}
		}
		if err := next.Write(p.Dir); err == nil {
			p.Folder = next
		} else {
			slog.Debug("an agent's folder takes no key", "agent", p.ID, "error", err) // doctor reports it
		}
	}
	if _, taken := holders[p.Key]; !taken && p.Key != "" {
		holders[p.Key] = p.Dir
	}
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, err := os.Stat(b)
	return firstErr == nil && err == nil && os.SameFile(first, second)
}

func (p *pair) identity() Identity {
	i := Identity{ID: p.ID, Folder: p.Folder}
	if p.known != nil {
		i.number, i.Former = p.known.number, p.known.Former
		if p.known.ID != p.ID && !IsGone(p.known.ID) {
			i.Former = p.known.ID
		}
	}
	return i
}

func (p *pair) arrival(all []Identity) Arrival {
	a := Arrival{ID: p.ID}
	for _, other := range all {
		if other.ID == p.ID {
			continue
		}
		// A copy that cannot be written to still has the original's key.
		if other.Key != "" && (other.Key == p.CopyOf || other.Key == p.Key) {
			a.CopyOf = other.ID
		}
		if p.known == nil && other.Former == p.ID {
			a.Namesake = other.ID
		}
	}
	return a
}

func newKey() string { return strings.ToLower(rand.Text()) }
