// Package indicator computes technical indicators as TA-Lib does.
//
// Series are oldest first. A result is as long as its input, and is NaN where there is not yet enough
// history. A period is at least 2.
//
// This package is not part of the promised API and may change.
package indicator

import (
	"math"
	"slices"
)

func undefined(n int) []float64 { return slices.Repeat([]float64{math.NaN()}, n) }

func mean(values []float64) float64 {
	var sum float64
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

// SMA returns the simple moving average, which begins at the index period-1.
func SMA(values []float64, period int) []float64 {
	out := undefined(len(values))
	for i := period - 1; i < len(values); i++ {
		out[i] = mean(values[i+1-period : i+1])
	}
	return out
}

// smooth begins at the index first with the mean of the period that ends there. Each later
// value moves the average towards itself by the weight.
func smooth(values []float64, period, first int, weight float64) []float64 {
	out := undefined(len(values))
	if first >= len(values) {
		return out
	}
	out[first] = mean(values[first+1-period : first+1])
	for i := first + 1; i < len(values); i++ {
		out[i] = out[i-1] + weight*(values[i]-out[i-1])
	}
	return out
}

func emaFrom(values []float64, period, first int) []float64 {
	return smooth(values, period, first, 2/float64(period+1))
}

// wilder is Wilder's average of day-to-day values, of which the first day has none.
func wilder(values []float64, period int) []float64 {
	return smooth(values, period, period, 1/float64(period))
}

// EMA returns the exponential moving average, which begins with the SMA at the index period-1.
func EMA(values []float64, period int) []float64 { return emaFrom(values, period, period-1) }

// RSI returns the relative strength index, which begins at the index period. It is 50 while the price has never moved.
func RSI(closes []float64, period int) []float64 {
	gains, losses := make([]float64, len(closes)), make([]float64, len(closes))
	for i := 1; i < len(closes); i++ {
		change := closes[i] - closes[i-1]
		gains[i], losses[i] = max(change, 0), max(-change, 0)
	}
	gain, loss, out := wilder(gains, period), wilder(losses, period), undefined(len(closes))
	for i := period; i < len(closes); i++ {
		out[i] = 50
		if moved := gain[i] + loss[i]; moved > 0 {
			out[i] = 100 * (gain[i] / moved)
		}
	}
	return out
}

// MACD returns the line, its signal and their difference, which all begin at the index slow+signal-2.
// The period fast must be shorter than slow.
func MACD(closes []float64, fast, slow, signal int) (line, signalLine, histogram []float64) {
	// Both averages begin on the same day, so at first the fast one differs from a plain EMA.
	line = difference(emaFrom(closes, fast, slow-1), EMA(closes, slow))
	first := slow + signal - 2
	signalLine = emaFrom(line, signal, first)
	copy(line, undefined(first))
	return line, signalLine, difference(line, signalLine)
}

func difference(a, b []float64) []float64 {
	out := make([]float64, len(a))
	for i := range a {
		out[i] = a[i] - b[i]
	}
	return out
}

// Bollinger returns the SMA, and the bands that lie so many population deviations from it.
func Bollinger(closes []float64, period int, deviations float64) (upper, middle, lower []float64) {
	upper, middle, lower = undefined(len(closes)), SMA(closes, period), undefined(len(closes))
	for i := period - 1; i < len(closes); i++ {
		var squares float64
		for _, v := range closes[i+1-period : i+1] {
			squares += (v - middle[i]) * (v - middle[i])
		}
		width := deviations * math.Sqrt(squares/float64(period))
		upper[i], lower[i] = middle[i]+width, middle[i]-width
	}
	return upper, middle, lower
}

// ATR returns the average true range, which begins at the index period. The series must be equally long.
func ATR(highs, lows, closes []float64, period int) []float64 {
	ranges := make([]float64, len(closes))
	for i := 1; i < len(closes); i++ {
		ranges[i] = max(highs[i]-lows[i], math.Abs(highs[i]-closes[i-1]), math.Abs(lows[i]-closes[i-1]))
	}
	return wilder(ranges, period)
}
