package telegram

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-telegram/bot"
)

const (
	connectTimeout = 10 * time.Second
	// idleTimeout is below what servers and routers commonly allow, because a send on a
	// connection that died unnoticed has an unknown outcome.
	idleTimeout = 30 * time.Second
	// maxIdleConnections covers 64 concurrent sends, the poll and some small calls.
	maxIdleConnections = 80
	// maxAnswerBytes is twice the largest answer to a poll.
	maxAnswerBytes = 8 << 20
	maxRetryAfter  = 24 * time.Hour
)

// A client is the Bot API library over a transport that tells how far a failed request
// got, which the library does not. Failures wrap a [*wireError] or an [*answerError].
type client struct {
	*bot.Bot
	transport *http.Transport
	methodURL string
}

func newClient(apiURL, token string) (*client, error) {
	// With HTTP/1, giving up on a request closes its connection, so a stalled poll
	// takes no send with it and is not followed by another on the same dead line.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	c := &client{
		methodURL: apiURL + "/bot" + token + "/",
		transport: &http.Transport{
			Protocols:           &protocols,
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout,
			IdleConnTimeout:     idleTimeout,
			MaxIdleConnsPerHost: maxIdleConnections,
		},
	}
	var err error
	c.Bot, err = bot.New(token, bot.WithSkipGetMe(), bot.WithServerURL(apiURL), bot.WithHTTPClient(maxPollTimeout, c))
	if err != nil {
		return nil, fmt.Errorf("set up the Telegram client: %w", err)
	}
	return c, nil
}

// A wireError is a request that got no complete answer.
type wireError struct {
	// written is false only if the request certainly did not reach the server.
	written bool
	err     error
}

func (e *wireError) Error() string { return e.err.Error() }
func (e *wireError) Unwrap() error { return e.err }

// An answerError is an answer other than success.
type answerError struct {
	status int
	// description is empty unless the answer is in the Bot API's format.
	description string
	retryAfter  time.Duration
	movedTo     int64
}

func (e *answerError) Error() string {
	if e.description == "" {
		return fmt.Sprintf("%d %s", e.status, http.StatusText(e.status))
	}
	return fmt.Sprintf("%d %s", e.status, e.description)
}

// says reports whether err is an answer whose description holds one of the phrases,
// which are in lower case.
func says(err error, phrases ...string) bool {
	answer, ok := errors.AsType[*answerError](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(strings.ToLower(answer.description), phrase)
	})
}

func hasStatus(err error, status int) bool {
	answer, ok := errors.AsType[*answerError](err)
	return ok && answer.status == status
}

// Do makes the client the library's HTTP client. Failed answers become errors here, so the library sees
// only successful ones.
func (c *client) Do(req *http.Request) (*http.Response, error) {
	body, err := c.exchange(req)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

// getUpdates confirms every update below offset and returns the following ones,
// undecoded. The library offers it only inside a loop that confirms too early.
func (c *client) getUpdates(ctx context.Context, offset int64, wait time.Duration) ([]json.RawMessage, error) {
	var updates []json.RawMessage
	err := c.call(ctx, "getUpdates", object{
		"offset":  offset,
		"timeout": int(wait / time.Second),
		// Left out, this would stay as the last program to use the token set it.
		"allowed_updates": []string{"message", "edited_message", "callback_query", "my_chat_member"},
	}, &updates)
	return updates, err
}

// An object is a JSON object.
type object = map[string]any

// call posts params to a method without the library, and decodes the answer's result into result.
func (c *client) call(ctx context.Context, method string, params object, result any) error {
	encoded, err := json.Marshal(params)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.methodURL+method, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	body, err := c.exchange(req)
	if err != nil {
		return err
	}
	answer := struct {
		Result any `json:"result"`
	}{result}
	if err := json.Unmarshal(body, &answer); err != nil {
		return fmt.Errorf("decode the answer to %s: %w", method, err)
	}
	return nil
}

// exchange returns the body of a successful answer.
func (c *client) exchange(req *http.Request) ([]byte, error) {
	resp, err := c.roundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes+1))
	if err != nil {
		return nil, &wireError{written: true, err: err}
	}
	if len(body) > maxAnswerBytes {
		return nil, fmt.Errorf("the answer is larger than %d MiB", maxAnswerBytes>>20)
	}
	return body, checkAnswer(resp, body)
}

// roundTrip follows no redirect, which would carry the token to another address.
func (c *client) roundTrip(req *http.Request) (*http.Response, error) {
	// The transport asks for a second connection only if it wrote nothing to the first.
	var connected atomic.Bool
	resp, err := c.transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})))
	if err == nil {
		return resp, nil
	}
	// A kept-alive connection that breaks after the write looks just like a server that
	// acted and hung up. Only one that was seen closed beforehand took nothing.
	written := connected.Load() && !strings.Contains(err.Error(), "server closed idle connection")
	if written && !errors.Is(req.Context().Err(), context.Canceled) {
		// What broke this connection has probably broken the idle ones too.
		c.transport.CloseIdleConnections()
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return nil, &wireError{written: written, err: err}
}

func checkAnswer(resp *http.Response, body []byte) error {
	var envelope struct {
		OK          bool   `json:"ok"`
		ErrorCode   int    `json:"error_code"`
		Description string `json:"description"`
		Parameters  struct {
			RetryAfter      int64 `json:"retry_after"`
			MigrateToChatID int64 `json:"migrate_to_chat_id"`
		} `json:"parameters"`
	}
	decodeErr := json.Unmarshal(body, &envelope)
	if decodeErr == nil && envelope.OK {
		return nil
	}
	failed := &answerError{status: resp.StatusCode}
	seconds, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 64)
	if decodeErr == nil && envelope.ErrorCode != 0 {
		failed.status = envelope.ErrorCode
		failed.description = envelope.Description
		failed.movedTo = envelope.Parameters.MigrateToChatID
		seconds = max(seconds, envelope.Parameters.RetryAfter)
	}
	failed.retryAfter = time.Duration(min(max(seconds, 0), int64(maxRetryAfter/time.Second))) * time.Second
	return failed
}
