package tool

import (
	"cmp"
	"time"
)

// Freshness says where data from the internet came from, and how old it is.
type Freshness struct {
	// Source is an address without its query, or the name of a service. People may see it.
	Source string
	// FetchedAt is when the data was fetched, which is earlier than now if it comes from a cache. Zero means now.
	FetchedAt time.Time
	// AsOf is the time that the data describes. Zero means that the source does not say.
	AsOf time.Time
}

// Lines returns the three lines that open the result of every internet tool.
func (f Freshness) Lines() string {
	asOf := "unknown"
	if !f.AsOf.IsZero() {
		asOf = f.AsOf.UTC().Format(time.RFC3339)
	}
	fetched := cmp.Or(f.FetchedAt, time.Now())
	return "source: " + f.Source + "\nfetched_at: " + fetched.UTC().Format(time.RFC3339) + "\ndata_as_of: " + asOf + "\n"
}
