package compare

import (
	"flag"
	"fmt"
	"testing"
)

var (
	countersignBinary = flag.String("countersign", "", "absolute path of the countersign binary; without it nothing is measured")
	peerBinary        = flag.String("peer", "", "absolute path of a picoclaw binary; without it Countersign is measured alone")
	runs              = flag.Int("runs", 5, "how often each timed scenario runs")
	parallelTurns     = flag.Int("parallel-turns", chats, "how many conversations each program may work on at once")
)

// BenchmarkCompare runs every scenario on every program, and prints one Markdown table.
func BenchmarkCompare(b *testing.B) {
	if *countersignBinary == "" {
		b.Skip("run `make bench-peer`")
	}
	if *runs < 1 || *parallelTurns < 1 {
		b.Fatal("-runs and -parallel-turns must be at least 1")
	}
	programs := []program{countersign(*countersignBinary)}
	if *peerBinary != "" {
		programs = append(programs, picoClaw(*peerBinary))
	}
	results := newTable(programs)
	for _, s := range scenarios {
		count := *runs
		if s.once {
			count = 1
		}
		// The programs take turns, so that a slow spell of the machine affects both.
		for run := 1; run <= count; run++ {
			for _, p := range programs {
				ok := b.Run(fmt.Sprintf("%s/%s/%d", s.name, p.name, run), func(b *testing.B) {
					results.add(p.name, s.measure(newTrial(b, p)))
					b.ReportMetric(0, "ns/op") // Zero hides it. A scenario's duration is mostly waiting.
				})
				if !ok {
					return
				}
			}
		}
	}
	if len(results.samples) == 0 {
		b.Fatal("no scenario has that name; choose from idle, latency, burst, crash and outage")
	}
	fmt.Printf("\n%s\n", results)
}
