package runbook

import (
	"bytes"
	"fmt"
)

// keptAtEachEnd of a command's output is far above what anyone is shown.
const keptAtEachEnd = 2<<20 - 1024

// A capture keeps the start and the end of what is written to it, and lets the writer go on.
type capture struct {
	start, end []byte
	total      int
}

func (c *capture) Write(p []byte) (int, error) {
	c.total += len(p)
	n := min(len(p), keptAtEachEnd-len(c.start))
	c.start, c.end = append(c.start, p[:n]...), append(c.end, p[n:]...)
	// Waiting for twice the size keeps the cost of moving it linear.
	if len(c.end) > 2*keptAtEachEnd {
		c.end = append(c.end[:0], c.end[len(c.end)-keptAtEachEnd:]...)
	}
	return len(p), nil
}

// String drops the lines on both sides of a gap, as half a secret would not be masked.
func (c *capture) String() string {
	if c.total <= 2*keptAtEachEnd {
		return string(c.start) + string(c.end)
	}
	start, end := c.start, c.end[len(c.end)-keptAtEachEnd:]
	start = start[:max(bytes.LastIndexByte(start, '\n'), len(start)-longestSecret)]
	if i := bytes.IndexByte(end, '\n'); i >= 0 && i < longestSecret {
		end = end[i+1:]
	} else {
		end = end[longestSecret:]
	}
	return fmt.Sprintf("%s\n[… %d of %d bytes were not kept …]\n%s", start, c.total-len(start)-len(end), c.total, end)
}

const longestSecret = 64 << 10
