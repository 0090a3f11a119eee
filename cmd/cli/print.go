package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"countersign/channel/markup"
	"countersign/engine/control"
	"countersign/store/text"
)

const longestCell = 100

// A printer writes data for people or, with --json, for programs. Text for people has
// its control characters escaped, as a model may have written it.
type printer struct {
	out   io.Writer
	json  bool
	zone  *time.Location
	limit int
}

func (p *program) printerFor(cmd *cobra.Command) printer {
	asJSON, _ := cmd.Flags().GetBool("json") // a flag that the command lacks reads as its zero value
	return printer{out: p.out, json: asJSON, zone: time.Local}
}

func (p printer) printJSON(v any) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func (p printer) printf(format string, args ...any) error {
	_, err := io.WriteString(p.out, markup.Visible(fmt.Sprintf(format, args...))+"\n")
	return err
}

func (p printer) time(t time.Time) string { return t.In(p.zone).Format(time.DateTime) }

// printRows prints a listing: a JSON array, a table, or the sentence for an empty one.
// It prints no more rows than the limit.
func printRows[T any](p printer, rows []T, empty, header string, cells func(T) []any) error {
	if p.limit > 0 && len(rows) >= p.limit {
		rows = rows[:p.limit]
		slog.Warn("there may be more rows; raise --limit, or give 0 for all", "limit", p.limit)
	}
	if p.json {
		return p.printJSON(append([]T{}, rows...))
	}
	if len(rows) == 0 {
		return p.printf("%s", empty)
	}
	table := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	for _, row := range rows {
		var line []string
		for _, cell := range cells(row) {
			if t, isTime := cell.(time.Time); isTime {
				cell = p.time(t)
			}
			line = append(line, text.Line(markup.Visible(fmt.Sprint(cell)), longestCell))
		}
		fmt.Fprintln(table, strings.Join(line, "\t"))
	}
	return table.Flush()
}

// printReport prints one thing: v as JSON, or else the facts that have a value and then the texts.
func (p printer) printReport(v any, facts []control.Fact, texts ...string) error {
	if p.json {
		return p.printJSON(v)
	}
	table := tabwriter.NewWriter(p.out, 0, 0, 1, ' ', 0)
	for _, fact := range facts {
		if fact.Value != "" {
			fmt.Fprintf(table, "%s:\t%s\n", fact.Name, strings.Join(strings.Fields(markup.Visible(fact.Value)), " "))
		}
	}
	err := table.Flush()
	for _, text := range texts {
		if err == nil && text != "" {
			err = p.printf("\n%s", text)
		}
	}
	return err
}

// facts pairs up names and values.
func facts(namesAndValues ...string) []control.Fact {
	var all []control.Fact
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		all = append(all, control.Fact{Name: namesAndValues[i], Value: namesAndValues[i+1]})
	}
	return all
}
