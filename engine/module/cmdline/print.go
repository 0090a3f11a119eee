package cmdline

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"

	"countersign/channel/markup"
	"countersign/engine/control"
	"countersign/store/text"
)

const longestCell = 100

// A Printer writes data for people or, with --json, for programs. Text for people has
// its control characters escaped, as a model may have written it.
type Printer struct {
	Out   io.Writer
	JSON  bool
	Zone  *time.Location
	Limit int
}

// PrintJSON prints v, indented.
func (p Printer) PrintJSON(v any) error {
	encoder := json.NewEncoder(p.Out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// Printf prints one line or more for people.
func (p Printer) Printf(format string, args ...any) error {
	_, err := io.WriteString(p.Out, markup.Visible(fmt.Sprintf(format, args...))+"\n")
	return err
}

// Time writes a time in the instance's zone.
func (p Printer) Time(t time.Time) string { return t.In(p.Zone).Format(time.DateTime) }

// PrintRows prints a listing: a JSON array, a table, or the sentence for an empty one.
// It prints no more rows than the limit.
func PrintRows[T any](p Printer, rows []T, empty, header string, cells func(T) []any) error {
	if p.Limit > 0 && len(rows) >= p.Limit {
		rows = rows[:p.Limit]
		slog.Warn("there may be more rows; raise --limit, or give 0 for all", "limit", p.Limit)
	}
	if p.JSON {
		return p.PrintJSON(append([]T{}, rows...))
	}
	if len(rows) == 0 {
		return p.Printf("%s", empty)
	}
	table := tabwriter.NewWriter(p.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	for _, row := range rows {
		var line []string
		for _, cell := range cells(row) {
			if t, isTime := cell.(time.Time); isTime {
				cell = p.Time(t)
			}
			line = append(line, text.Line(markup.Visible(fmt.Sprint(cell)), longestCell))
		}
		fmt.Fprintln(table, strings.Join(line, "\t"))
	}
	return table.Flush()
}

// PrintReport prints one thing: v as JSON, or else the facts that have a value and then the texts.
func (p Printer) PrintReport(v any, facts []control.Fact, texts ...string) error {
	if p.JSON {
		return p.PrintJSON(v)
	}
	table := tabwriter.NewWriter(p.Out, 0, 0, 1, ' ', 0)
	for _, fact := range facts {
		if fact.Value != "" {
			fmt.Fprintf(table, "%s:\t%s\n", fact.Name, strings.Join(strings.Fields(markup.Visible(fact.Value)), " "))
		}
	}
	err := table.Flush()
	for _, text := range texts {
		if err == nil && text != "" {
			err = p.Printf("\n%s", text)
		}
	}
	return err
}

// Facts pairs up names and values.
func Facts(namesAndValues ...string) []control.Fact {
	var all []control.Fact
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		all = append(all, control.Fact{Name: namesAndValues[i], Value: namesAndValues[i+1]})
	}
	return all
}
