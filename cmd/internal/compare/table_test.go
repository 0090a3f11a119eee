package compare

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A row is one thing that is measured.
type row struct {
	label, unit string
	decimals    int
}

var (
	latencyP50      = row{"Message to reply, p50 of 100", "ms", 1}
	latencyP99      = row{"Message to reply, p99 of 100", "ms", 1}
	cpuPerMessage   = row{"CPU per message", "ms", 1}
	firstRequest    = row{"First model request", "bytes", 0}
	idleMemory      = row{"Idle memory, resident", "MiB", 1}
	idleAnonymous   = row{"Idle memory, anonymous", "MiB", 1}
	idleCPU         = row{"Idle CPU in 10 s", "ms", 0}
	restartTime     = row{"Restart to first reply", "ms", 0}
	burstTime       = row{"200 messages at once in 50 chats", "s", 2}
	burstUnseen     = row{"Of those, unseen by the model", "", 0}
	crashUnanswered = row{"Never answered after 20 kills", "", 0}
	crashRepeated   = row{"Answered twice after 20 kills", "", 0}
	outageDelivered = row{"Delivered after a 20 s outage, of 5", "", 0}

	rowOrder = []row{
		latencyP50, latencyP99, cpuPerMessage, firstRequest, idleMemory, idleAnonymous, idleCPU, restartTime,
		burstTime, burstUnseen, crashUnanswered, crashRepeated, outageDelivered,
	}
)

// figures are the results of one trial, each in its row's unit.
type figures map[row]float64

// A table collects the figures of all trials, with a column for each program.
type table struct {
	columns []string
	samples map[row]map[string][]float64
}

func newTable(programs []program) *table {
	t := &table{samples: map[row]map[string][]float64{}}
	for _, p := range programs {
		t.columns = append(t.columns, p.name)
	}
	return t
}

func (t *table) add(column string, measured figures) {
	for r, value := range measured {
		if t.samples[r] == nil {
			t.samples[r] = map[string][]float64{}
		}
		t.samples[r][column] = append(t.samples[r][column], value)
	}
}

// String returns the table in Markdown, without the rows that were not measured.
func (t *table) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "| Figure | %s |\n|---|%s\n", strings.Join(t.columns, " | "), strings.Repeat("---|", len(t.columns)))
	for _, r := range rowOrder {
		if t.samples[r] == nil {
			continue
		}
		cells := []string{r.label}
		for _, column := range t.columns {
			cells = append(cells, r.cell(t.samples[r][column]))
		}
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	return text.String()
}

// cell gives the median, followed by the range if the runs differ.
func (r row) cell(samples []float64) string {
	if len(samples) == 0 {
		return ""
	}
	format := func(value float64) string { return fmt.Sprintf("%.*f", r.decimals, value) }
	text := strings.TrimSpace(format(percentile(samples, 50)) + " " + r.unit)
	if low, high := format(slices.Min(samples)), format(slices.Max(samples)); low != high {
		text += fmt.Sprintf(" (%s–%s)", low, high)
	}
	return text
}

// percentile returns the smallest sample that at least p percent of the samples do not
// exceed. There must be a sample, and p must be from 1 to 100.
func percentile(samples []float64, p int) float64 {
	rank := (len(samples)*p + 99) / 100
	return slices.Sorted(slices.Values(samples))[rank-1]
}

func TestPercentile(t *testing.T) {
	var hundred []float64
	for i := range 100 {
		hundred = append(hundred, float64(100-i))
	}
	assert.Equal(t, 50.0, percentile(hundred, 50))
	assert.Equal(t, 99.0, percentile(hundred, 99))
	assert.Equal(t, 3.0, percentile([]float64{5, 1, 4, 2, 3}, 50))
	assert.Equal(t, 7.0, percentile([]float64{7}, 99))
}

func TestTableGivesMediansAndRanges(t *testing.T) {
	results := newTable([]program{{name: "A"}, {name: "B"}})
	for _, value := range []float64{8.14, 6.2, 6.4} {
		results.add("A", figures{burstUnseen: 0, latencyP50: value})
	}
	results.add("B", figures{latencyP50: 17.5})
	assert.Equal(t, `| Figure | A | B |
|---|---|---|
| Message to reply, p50 of 100 | 6.4 ms (6.2–8.1) | 17.5 ms |
| Of those, unseen by the model | 0 |  |
`, results.String())
}
