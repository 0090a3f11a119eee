package sql

import (
	"bufio"
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"countersign/engine/internal/download"
	"countersign/store/text"
)

func TestNoCellOfACSVIsAFormulaWhateverSplitsIt(t *testing.T) {
	piece := rapid.SampledFrom([]string{"=", "+", "-", "@", "＝", "1", ".", "a", "é", " ", "\u200b", `"`, ",", ";", "\t", "\n"})
	value := rapid.Map(rapid.SliceOfN(piece, 0, 6), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(value, 2, 4).Draw(t, "values")
		record := new(csvWriter).record(texts(values))
		cells, err := csv.NewReader(strings.NewReader(record)).Read()
		require.NoError(t, err)
		for i, cell := range cells {
			assert.Equal(t, values[i], strings.ReplaceAll(cell, "'", ""))
		}
		for _, part := range strings.FieldsFunc(record, func(r rune) bool { return strings.ContainsRune(text.CellSeparators, r) }) {
			// Such a part can go on over the next fields, but only a number may start it.
			first, _, _ := strings.Cut(strings.TrimLeft(part, "\" \u200b"), ",")
			cells = append(cells, strings.TrimRight(first, `"`))
		}
		for _, cell := range cells {
			first := strings.FieldsFunc(cell+";x", func(r rune) bool { return strings.ContainsRune(text.CellSeparators, r) })[0]
			if _, notNumber := strconv.ParseFloat(first, 64); notNumber != nil {
				assert.NotZero(t, strings.IndexAny(strings.TrimLeft(first, " \u200b"), "=+-@＝＋－＠"), "%q in %q", cell, record)
			}
		}
	})
}

// With a decimal comma, and semicolons between cells, -1,5+cmd|… would be one cell and a valid formula.
func TestNoTextContinuesANegativeNumberAsAFormula(t *testing.T) {
	assert.Equal(t, `-1,"5+cmd|' /C calc'!A0"`+"\r\n", new(csvWriter).record(texts([]string{"-1", "5+cmd|' /C calc'!A0"})))
}

func TestACSVIsRefusedPastItsLimits(t *testing.T) {
	for _, w := range []*csvWriter{{rows: maxSavedRows - 1}, {bytes: download.MaxBytes - 3}} {
		w.to = bufio.NewWriter(io.Discard)
		require.NoError(t, w.Row(texts([]string{"a"})))
		require.ErrorContains(t, w.Row(texts([]string{"a"})), "save it in parts")
	}
}
