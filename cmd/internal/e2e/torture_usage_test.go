package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// usage is what an idle service holds.
type usage struct {
	goroutines, descriptors int
	// memoryMiB is resident and anonymous: Go's and SQLite's, without the mapped binary.
	memoryMiB int
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d MiB", u.goroutines, u.descriptors, u.memoryMiB)
}

// exceeds allows for what is bounded but grows with use: the database's pool of readers,
// their caches of pages, and the garbage that awaits the next collection.
func (u usage) exceeds(earlier usage) bool {
	return u.goroutines > earlier.goroutines+8 || u.descriptors > earlier.descriptors+16 || u.memoryMiB > earlier.memoryMiB+32
}

// listGoroutines makes the Go runtime list its goroutines on standard error, five times a second.
const listGoroutines = "GODEBUG=schedtrace=200,scheddetail=1"

var (
	// An ended goroutine stays on the list, with the status 6.
	goroutinePattern = regexp.MustCompile(`G\d+: status=(?:[0-57-9]|\d\d+)\(`)
	memoryPattern    = regexp.MustCompile(`RssAnon:\s+(\d+) kB`)
)

// usage samples a process that was launched with [listGoroutines].
func (p *process) usage() (u usage) {
	from := len(p.stderr.String())
	var lists []string
	waitFor(p.t, "a whole list of goroutines", func() bool {
		lists = strings.Split(p.stderr.String()[from:], "SCHED ")
		return len(lists) > 2
	})
	u.goroutines = len(goroutinePattern.FindAllString(lists[len(lists)-2], -1))
	require.Positive(p.t, u.goroutines, "goroutines in %q", lists[len(lists)-2])

	proc := fmt.Sprint("/proc/", p.cmd.Process.Pid)
	descriptors, err := os.ReadDir(proc + "/fd")
	require.NoError(p.t, err)
	state, err := os.ReadFile(proc + "/status")
	require.NoError(p.t, err)
	memory := memoryPattern.FindSubmatch(state)
	require.NotNil(p.t, memory, "RssAnon in %s", state)
	kB, err := strconv.Atoi(string(memory[1]))
	require.NoError(p.t, err)
	u.descriptors, u.memoryMiB = len(descriptors), kB>>10
	return u
}
