package rocketchat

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
	"sync/atomic"
	"time"
)

const (
	dialTimeout     = 10 * time.Second
	requestTimeout  = 30 * time.Second
	transferTimeout = 5 * time.Minute
	maxAnswer       = 64 << 20 // a room's whole catch-up comes in one answer
)

// A client makes REST requests and classifies their failures.
type client struct {
	base, userID, token string
	table               string // "channels.NAME", for remedies

	reads *http.Client
	// posts never reuses a connection: a dead one would turn "not sent" into "unknown".
	posts *http.Client

	clockOffset atomic.Int64           // the server's clock minus ours
	tokenOwner  atomic.Pointer[string] // set once the token is known to be another user's
}

func newClient(base, userID, token, table string) *client {
	newHTTP := func(fresh bool) *http.Client {
		return &http.Client{
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				Proxy:                  http.ProxyFromEnvironment,
				DialContext:            (&net.Dialer{Timeout: dialTimeout}).DialContext,
				TLSHandshakeTimeout:    dialTimeout,
				IdleConnTimeout:        30 * time.Second,
				MaxIdleConnsPerHost:    parallelSyncs,
				MaxResponseHeaderBytes: 1 << 20,
				DisableKeepAlives:      fresh,
			},
		}
	}
	return &client{base: base, userID: userID, token: token, table: table, reads: newHTTP(false), posts: newHTTP(true)}
}

func (c *client) get(ctx context.Context, endpoint string, query url.Values, out any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if len(query) > 0 {
		endpoint += "?" + query.Encode()
	}
	return c.call(ctx, c.reads, http.MethodGet, endpoint, "", nil, out)
}

func (c *client) post(ctx context.Context, endpoint string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(in)
	if err != nil {
		return c.fail(refused, err.Error())
	}
	return c.call(ctx, c.posts, http.MethodPost, endpoint, "application/json", bytes.NewReader(body), out)
}

func (c *client) call(ctx context.Context, via *http.Client, method, endpoint, contentType string, body io.Reader, out any) error {
	req, err := c.request(ctx, method, "/api/v1/"+endpoint, body)
	if err != nil {
		return err
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	resp, err := c.roundTrip(via, req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return c.refusal(resp)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	if err != nil {
		return c.fail(cut, err.Error())
	}
	if len(data) > maxAnswer {
		return c.fail(cut, fmt.Sprintf("the answer exceeds %d MiB", maxAnswer>>20))
	}
	var verdict struct{ Success *bool }
	if json.Unmarshal(data, &verdict) == nil && verdict.Success != nil && !*verdict.Success {
		return c.classify(http.StatusBadRequest, resp.Header, data)
	}
	if json.Unmarshal(data, out) != nil {
		return c.fail(cut, "the answer is not Rocket.Chat's JSON")
	}
	return nil
}

func (c *client) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, c.fail(refused, err.Error())
	}
	req.Header.Set("X-User-Id", c.userID)
	req.Header.Set("X-Auth-Token", c.token)
	return req, nil
}

// roundTrip makes a request. Its error distinguishes a request that never had a connection from one that
// may have arrived.
func (c *client) roundTrip(via *http.Client, req *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}
	began := time.Now()
	resp, err := via.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err == nil {
		c.readClock(resp.Header, began)
		return resp, nil
	}
	// The address is left out: after a redirect to object storage it holds a signature.
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if connected.Load() {
		return nil, c.fail(cut, err.Error())
	}
	return nil, c.fail(unreachable, err.Error())
}

// readClock compares clocks by the Date header, which counts whole seconds. Ours is
// kept where the header allows it. Otherwise the earliest possible server time is
// taken, so that a new message is never mistaken for history.
func (c *client) readClock(h http.Header, began time.Time) {
	date, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		return
	}
	offset := time.Until(date)
	if offset <= 0 && date.Add(time.Second).After(began) {
		offset = 0
	}
	c.clockOffset.Store(int64(offset))
}

// serverTime translates a time on our clock to the server's.
func (c *client) serverTime(t time.Time) timestamp {
	return timestampOf(t.Add(time.Duration(c.clockOffset.Load())))
}

// me returns the bot's own account, which proves the token.
func (c *client) me(ctx context.Context) (user, error) {
	var me user
	if err := c.get(ctx, "me", nil, &me); err != nil {
		return user{}, err
	}
	if me.Username == "" {
		return user{}, c.fail(notFound, "the answer names no account")
	}
	return me, nil
}

// message looks up a message. It returns nil if there certainly is none.
func (c *client) message(ctx context.Context, id string) (*message, error) {
	var answer struct{ Message *message }
	err := c.get(ctx, "chat.getMessage", url.Values{"msgId": {id}}, &answer)
	switch {
	case faultOf(err).bare:
		return nil, nil
	case err != nil:
		return nil, err
	case answer.Message == nil || answer.Message.ID != id:
		return nil, c.fail(cut, "the answer lacks the message")
	}
	return answer.Message, nil
}

// replies returns a page of a thread's replies, newest first, and how many it has. They include hidden ones.
func (c *client) replies(ctx context.Context, root string, offset, count int) (page []message, total int, err error) {
	var answer struct {
		Messages *[]loose[message]
		Total    int
	}
	query := url.Values{"tmid": {root}, "sort": {`{"ts":-1}`}, "offset": {fmt.Sprint(offset)}, "count": {fmt.Sprint(count)}}
	if err := c.get(ctx, "chat.getThreadMessages", query, &answer); err != nil {
		return nil, 0, err
	}
	if answer.Messages == nil {
		return nil, 0, c.fail(cut, "the answer lacks the messages")
	}
	for _, m := range *answer.Messages {
		page = append(page, m.value)
	}
	return page, answer.Total, nil
}

// room looks up a room by "roomId" or "roomName".
func (c *client) room(ctx context.Context, by, value string) (room, error) {
	var answer struct{ Room room }
	if err := c.get(ctx, "rooms.info", url.Values{by: {value}}, &answer); err != nil {
		return room{}, err
	}
	if answer.Room.ID == "" {
		return room{}, c.fail(cut, "the answer lacks the room")
	}
	return answer.Room, nil
}

func (c *client) subscriptions(ctx context.Context) ([]subscription, error) {
	var answer struct{ Update *[]subscription }
	if err := c.get(ctx, "subscriptions.get", nil, &answer); err != nil {
		return nil, err
	}
	if answer.Update == nil {
		return nil, c.fail(cut, "the answer lacks the list of rooms")
	}
	return *answer.Update, nil
}

// changes returns the room's messages that were posted or changed after since, newest first.
func (c *client) changes(ctx context.Context, rid string, since timestamp) ([]message, error) {
	var answer struct {
		Result *struct{ Updated []loose[message] }
	}
	query := url.Values{"roomId": {rid}, "lastUpdate": {since.time().Format("2006-01-02T15:04:05.000Z")}}
	if err := c.get(ctx, "chat.syncMessages", query, &answer); err != nil {
		return nil, err
	}
	if answer.Result == nil {
		return nil, c.fail(cut, "the answer lacks the messages")
	}
	messages := make([]message, len(answer.Result.Updated))
	for i, m := range answer.Result.Updated {
		messages[i] = m.value
		messages[i].Room = rid
	}
	return messages, nil
}
