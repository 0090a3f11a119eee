package indicator_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/modules/markets/indicator"
)

// expect asserts that a series begins at the index first, and then has these values.
func expect(t *testing.T, got []float64, first int, want ...float64) {
	t.Helper()
	require.Len(t, got, first+len(want))
	for i, v := range got[:first] {
		assert.True(t, math.IsNaN(v), "index %d is %v", i, v)
	}
	if len(want) > 0 {
		assert.InDeltaSlice(t, want, got[first:], 1e-12)
	}
}

func TestValuesThatFollowFromTheDefinitions(t *testing.T) {
	closes := []float64{2, 4, 9, 5, 13}
	expect(t, indicator.SMA(closes, 3), 2, 5, 6, 9)
	expect(t, indicator.EMA(closes, 3), 2, 5, 5, 9)
	// The average gains are 3.5, 1.75 and 4.875, and the losses 0, 2 and 1.
	expect(t, indicator.RSI(closes, 2), 2, 100, 175/3.75, 487.5/5.875)

	upper, middle, lower := indicator.Bollinger(closes, 2, 2)
	expect(t, upper, 1, 5, 11.5, 11, 17)
	expect(t, middle, 1, 3, 6.5, 7, 9)
	expect(t, lower, 1, 1, 1.5, 3, 1)

	// The fast average is 6.5, 5.5 and 10.5, and the slow one 5, 5 and 9.
	line, signal, histogram := indicator.MACD(closes, 2, 3, 2)
	expect(t, line, 3, 0.5, 1.5)
	expect(t, signal, 3, 1, 4.0/3)
	expect(t, histogram, 3, -0.5, 1.0/6)

	// The true ranges are 3, 6, 5 and 9, as each reaches back to the close before.
	expect(t, indicator.ATR([]float64{3, 5, 10, 6, 14}, []float64{1, 3, 8, 4, 12}, closes, 2), 2, 4.5, 4.75, 6.875)
}

func TestAFlatSeries(t *testing.T) {
	flat := slices.Repeat([]float64{101.37}, 5)
	upper, _, lower := indicator.Bollinger(flat, 4, 2)
	expect(t, upper, 3, 101.37, 101.37)
	expect(t, lower, 3, 101.37, 101.37)
	expect(t, indicator.RSI(flat, 3), 3, 50, 50)
	expect(t, indicator.ATR(flat, flat, flat, 3), 3, 0, 0)
}

func TestTooLittleHistoryGivesNoValue(t *testing.T) {
	for n := range 4 {
		short := slices.Repeat([]float64{1}, n)
		line, _, _ := indicator.MACD(short, 2, 3, 2)
		upper, _, _ := indicator.Bollinger(short, 4, 2)
		for _, got := range [][]float64{indicator.SMA(short, 4), indicator.EMA(short, 4), indicator.RSI(short, 3), indicator.ATR(short, short, short, 3), line, upper} {
			expect(t, got, n)
		}
	}
}
