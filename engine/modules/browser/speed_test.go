package browser

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "countersign/engine/internal/enginetest"
)

var proportionalSize = regexp.MustCompile(`\nPss: +(\d+)`)

// chromiumMiB adds up the machine's Chromium processes, each with its share of what they have in common.
func chromiumMiB() (total float64) {
	folders, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, folder := range folders {
		program, _ := os.Readlink(folder + "/exe") // it may have ended
		sizes, _ := os.ReadFile(folder + "/smaps_rollup")
		if match := proportionalSize.FindSubmatch(sizes); match != nil && strings.Contains(program, "chrom") {
			kb, _ := strconv.ParseFloat(string(match[1]), 64)
			total += kb / 1024
		}
	}
	return total
}

// BenchmarkOpen measures from a person's message to the model's having the page.
func BenchmarkOpen(b *testing.B) {
	w := newWorld(b)
	s := w.privateSite()
	small, large := s.page("/", "<p>Fine"), s.page("/table", "<table>"+NumberedCalls(5000, "<tr><td><a href=/%[1]d>host %[1]d</a><td>0.5<td><button>Restart</button>"))
	for _, each := range []struct{ name, address string }{{"first", small}, {"next", small}, {"table", large}} {
		b.Run(each.name, func(b *testing.B) {
			for b.Loop() {
				if each.name == "first" {
					for _, st := range w.pool().allSeats() {
						w.pool().vacate(st, errDone, func() bool { return true })
					}
				}
				require.NotContains(b, w.open(each.address), "Error")
			}
			b.ReportMetric(chromiumMiB(), "MiB")
		})
	}
}
