package markup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func cellsOf(t channel.Text) map[channel.Cell]string {
	cells := map[channel.Cell]string{}
	for _, b := range t {
		for _, s := range b.Spans {
			if s.Cell != (channel.Cell{}) {
				cells[s.Cell] += s.Text
			}
		}
	}
	return cells
}

func TestATableIsACodeBlockThatMarksItsCells(t *testing.T) {
	got := Parse("a|n|mid\n-|-:|:-:\n日本|1|x\n||2\n`x\\|y`|200|**y**|more\n")
	require.Len(t, got, 1)
	assert.Equal(t, channel.CodeBlock, got[0].Kind)
	assert.Equal(t, "a    |   n | mid\n-----+-----+----\n日本 |   1 |  x\n     |   2 |\nx|y  | 200 |  y  | more", got.String())
	at := func(row, column int) channel.Cell {
		return channel.Cell{Row: row, Column: column, Align: map[int]string{2: "right", 3: "center"}[column]}
	}
	assert.Equal(t, map[channel.Cell]string{
		at(1, 1): "a", at(1, 2): "n", at(1, 3): "mid",
		at(2, 1): "日本", at(2, 2): "1", at(2, 3): "x",
		at(3, 2): "2",
		at(4, 1): "x|y", at(4, 2): "200", at(4, 3): "y", at(4, 4): "more",
	}, cellsOf(got))
}

func TestSplitKeepsEachCellInItsPlace(t *testing.T) {
	table := Parse("name|note\n-|-\ndb1|a note that is longer than a part\ndb2|short")
	parts := Split(table, upTo(20))
	require.Greater(t, len(parts), 2)
	var joined channel.Text
	for _, part := range parts {
		joined = append(joined, part...)
	}
	assert.Len(t, cellsOf(table), 6)
	assert.Equal(t, cellsOf(table), cellsOf(joined))
}
