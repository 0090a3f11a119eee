package sandbox

// floodFactor times output_kb is how much code may print before it is stopped. Reading an
// endless flood would keep one of our cores busy until the time limit.
const floodFactor = 100

// A Capture keeps the start and the end of what is written to it, Room bytes together.
type Capture struct {
	Room int
	// flooded, if set, is called for each write past floodFactor times Room.
	flooded func()

	head, tail []byte
	total      int64
}

func (c *Capture) Write(p []byte) (int, error) {
	n := min(len(p), c.Room/2-len(c.head))
	c.head, c.tail = append(c.head, p[:n]...), append(c.tail, p[n:]...)
	// Letting the tail grow to twice its share keeps the copying linear.
	if len(c.tail) > c.Room {
		c.tail = c.tail[:copy(c.tail, c.end())]
	}
	if c.total += int64(len(p)); c.flooded != nil && c.total > floodFactor*int64(c.Room) {
		c.flooded()
	}
	return len(p), nil
}

func (c *Capture) end() []byte { return c.tail[max(0, len(c.tail)-c.Room/2):] }

// Result returns what has been kept.
func (c *Capture) Result() Result {
	omitted := c.total - int64(len(c.head)+len(c.end()))
	if omitted == 0 {
		return Result{Started: true, Output: string(c.head) + string(c.tail)}
	}
	return Result{Started: true, Output: string(c.head), Omitted: omitted, Tail: string(c.end())}
}
