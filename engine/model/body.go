package model

import (
	"bufio"
	"errors"
	"io"
)

const (
	maxBody = 16 << 20
	// maxStream is larger because each token comes wrapped in a chunk of its own.
	maxStream    = 64 << 20
	maxErrorBody = 1 << 20
)

var (
	errTooLarge = errors.New("the answer is too large")
	errGarbled  = errors.New("the answer is not a chat completion")
	errCut      = errors.New("the answer ended early")
)

// A cappedReader fails, where io.LimitReader would pass a cut body off as whole.
type cappedReader struct {
	r           io.Reader
	read, limit int
}

func (c *cappedReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if c.read += n; c.read > c.limit {
		return 0, errTooLarge
	}
	return n, err
}

// readAnswer reads a 200's body. Its first byte tells JSON from a stream, as servers
// stream unasked, ignore the wish for a stream, and mislabel both.
func readAnswer(body io.Reader) (answer, error) {
	capped := &cappedReader{r: body, limit: maxBody}
	r := bufio.NewReader(capped)
	first, err := skipKeepAlive(r)
	switch {
	case errors.Is(err, io.EOF):
		return answer{}, errCut
	case err != nil:
		return answer{}, err
	}
	switch first {
	case '{':
		data, err := io.ReadAll(r)
		if err != nil {
			return answer{}, err
		}
		return decodeAnswer(data)
	case ':', 'd', 'e', 'i', 'r': // a comment, data, event, id or retry
		capped.limit = maxStream
		return readStream(r)
	}
	return answer{}, errGarbled
}

// skipKeepAlive returns the first rune that is not padding, and leaves it unread.
func skipKeepAlive(r *bufio.Reader) (rune, error) {
	for {
		c, _, err := r.ReadRune()
		if err != nil {
			return 0, err
		}
		switch c {
		case ' ', '\t', '\r', '\n', '\uFEFF':
		default:
			return c, r.UnreadRune()
		}
	}
}
