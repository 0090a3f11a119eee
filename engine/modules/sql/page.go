package sql

import (
	"encoding/json"
	"fmt"
	"strings"

	"countersign/engine/modules/sql/internal/client"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	defaultPageRows = 100
	maxPageRows     = 1000
	// pageBytes keeps a page below the size at which the engine would cut out its middle.
	pageBytes = 24 << 10
	// A cell is cut at cellBytes, and further down to leastCellBytes while its row does not fit a page.
	cellBytes      = 2000
	leastCellBytes = 16
)

// A page is the rows that a model is shown, each a line like [1,"text",null,x'00ff'].
type page struct {
	scrubber      *scrub.Scrubber
	offset, limit int
	// ofQuery means that the model wrote the statement, and so can change it.
	ofQuery bool

	header    string
	lines     []string
	bytes     int
	more, cut bool
}

// Columns implements [client.Rows].
func (p *page) Columns(names []string) {
	p.header, _ = p.line(texts(names))
	p.bytes = len(p.header)
}

func texts(all []string) (values []client.Value) {
	for _, each := range all {
		values = append(values, client.Value{Kind: client.Text, Data: []byte(each)})
	}
	return values
}

// Row implements [client.Rows]. The first row is always taken, so that paging moves on.
func (p *page) Row(values []client.Value) error {
	if p.more = p.more || len(p.lines) == p.limit; p.more {
		return nil
	}
	line, cut := p.line(values)
	if p.more = len(p.lines) > 0 && p.bytes+len(line) > pageBytes; !p.more {
		p.lines, p.bytes, p.cut = append(p.lines, line), p.bytes+len(line)+1, p.cut || cut
	}
	return nil
}

func (p *page) line(values []client.Value) (line string, cut bool) {
	for i, v := range values {
		values[i], _ = masked(v, p.scrubber)
	}
	most := cellBytes
	if p.limit == 1 || !p.ofQuery {
		most = pageBytes
	}
	for cells := make([]string, len(values)); ; most = most * 3 / 4 {
		cut = false
		for i, v := range values {
			cells[i], cut = cell(v, most), cut || len(v.Data) > most
		}
		if line = "[" + strings.Join(cells, ",") + "]"; len(line) <= pageBytes || most <= leastCellBytes {
			return line, cut
		}
	}
}

// masked returns a value without secrets, and whether it had any. A value that is not text is masked whole.
func masked(v client.Value, scrubber *scrub.Scrubber) (client.Value, bool) {
	clean := scrubber.Scrub(string(v.Data))
	switch {
	case clean == string(v.Data):
		return v, false
	case v.Kind != client.Text:
		clean = scrub.Mask
	}
	return client.Value{Kind: client.Text, Data: []byte(clean)}, true
}

// cell shows up to most bytes of a value. The mark of a cut stands outside the quotes, where no value can put one.
func cell(v client.Value, most int) string {
	var shown string
	switch v.Kind {
	case client.Null:
		return "null"
	case client.Literal:
		shown = text.Clip(string(v.Data), most)
	case client.Binary:
		shown = fmt.Sprintf("x'%x'", v.Data[:min(len(v.Data), most)])
	default:
		shown = quote(text.Clip(string(v.Data), most))
	}
	if len(v.Data) > most {
		shown += fmt.Sprintf("…(%d bytes in all)", len(v.Data))
	}
	return shown
}

func quote(s string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	return strings.TrimSuffix(quoted.String(), "\n")
}

// String returns the columns and the rows, or "" for a statement without a result.
func (p *page) String() string {
	if p.header == "" {
		return ""
	}
	return strings.Join(append([]string{"columns: " + p.header}, p.lines...), "\n") + "\n"
}

// footer says which rows these are, and how to get what is left out.
func (p *page) footer() string {
	last := p.offset + len(p.lines)
	footer := text.Count(last, "row") + "."
	switch {
	case p.more:
		footer = fmt.Sprintf("Rows %d to %d, and there are more: call again with offset %d.", p.offset+1, last, last)
	case p.offset > 0 && len(p.lines) == 0:
		footer = fmt.Sprintf("No rows after the first %d.", p.offset)
	case p.offset > 0:
		footer = fmt.Sprintf("Rows %d to %d, which are the last.", p.offset+1, last)
	}
	if p.more && p.ofQuery {
		footer += " That runs the query again, so it needs an ORDER BY without ties."
	}
	if p.cut && p.ofQuery {
		footer += " Values with … are cut: limit 1 shows more of them, and save_as all."
	}
	return footer
}
