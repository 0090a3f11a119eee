package sql

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"strings"

	"countersign/engine/internal/download"
	"countersign/engine/modules/sql/internal/client"
	"countersign/store/scrub"
	"countersign/store/text"
)

// maxSavedRows is within what a spreadsheet can open.
const maxSavedRows = 1_000_000

// byteOrderMark tells Excel that the file is UTF-8.
const byteOrderMark = "\ufeff"

// A csvWriter writes rows as RFC 4180 has them. Unlike package csv, it tells NULL, which is nothing, from an empty text, which is "".
type csvWriter struct {
	to       *bufio.Writer
	scrubber *scrub.Scrubber

	rows, bytes int
	// masked and defused count the values that differ from the database's.
	masked, defused int
}

// Columns implements [client.Rows].
func (w *csvWriter) Columns(names []string) { w.write(byteOrderMark + w.record(texts(names))) }

// Row implements [client.Rows].
func (w *csvWriter) Row(values []client.Value) error {
	w.write(w.record(values))
	if w.rows++; w.rows > maxSavedRows || w.bytes > download.MaxBytes {
		return fmt.Errorf("the result has over %d rows or %d MiB; save it in parts, each with a WHERE of its own", maxSavedRows, download.MaxBytes>>20)
	}
	return nil
}

func (w *csvWriter) write(record string) {
	_, _ = w.to.WriteString(record) // Flush returns the error
	w.bytes += len(record)
}

func (w *csvWriter) record(values []client.Value) string {
	fields := make([]string, len(values))
	for i, v := range values {
		// A spreadsheet that splits at semicolons takes a line for one cell, and for a formula if it starts with a minus.
		// In quotes, the texts that follow cannot go on with that formula.
		fields[i] = w.field(v, strings.HasPrefix(fields[0], "-"))
	}
	return strings.Join(fields, ",") + "\r\n"
}

func (w *csvWriter) field(v client.Value, quoteText bool) string {
	v, hadSecret := masked(v, w.scrubber)
	if hadSecret {
		w.masked++
	}
	switch v.Kind {
	case client.Null:
		return ""
	case client.Binary:
		return `\x` + hex.EncodeToString(v.Data)
	}
	field := text.DefuseFormulas(string(v.Data))
	if len(field) != len(v.Data) {
		w.defused++
	}
	if quoteText && v.Kind == client.Text || field == "" || strings.ContainsAny(field, `,"`+text.CellSeparators) || field != strings.TrimSpace(field) {
		return `"` + strings.ReplaceAll(field, `"`, `""`) + `"`
	}
	return field
}

// remarks says what the file holds, and where that differs from the database.
func (w *csvWriter) remarks() string {
	remarks := "It has a header and " + text.Count(w.rows, "row") + "."
	if w.defused > 0 {
		remarks += " An apostrophe keeps " + text.Count(w.defused, "value") + " from running as a formula."
	}
	if w.masked > 0 {
		remarks += " A credential is masked in " + text.Count(w.masked, "value") + "."
	}
	return remarks
}
