package zulip

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"countersign/channel"
)

const maxAnswerBytes = 16 << 20

// call makes one request. Its errors quote neither the request nor the answer, so they hold no key.
func (a *adapter) call(ctx context.Context, method, path string, form url.Values, answer any) error {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	address, body := a.api+path, form.Encode()
	if method == http.MethodGet {
		address, body = address+"?"+body, ""
	}
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return failure(channel.Refused, "bad-request", "No request could be made of the message.", "Check channels."+a.name+".url.")
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.SetBasicAuth(a.email, string(a.key))
	response, err := a.client.Do(request)
	if err != nil {
		if !connected.Load() {
			return failure(channel.NotSent, "unreachable", "Zulip cannot be reached.", "Check the network, the certificate and channels."+a.name+".url.")
		}
		return failure(channel.Cut, "cut", "Zulip did not answer.", "Check the network.")
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return a.refusal(response)
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(answer) != nil {
		return failure(channel.Cut, "garbled", "Zulip's answer could not be read.", "Check any proxy in front of it.")
	}
	return nil
}

func (a *adapter) refusal(response *http.Response) error {
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized:
		return failure(channel.ChannelClosed, "bad-key", "Zulip refuses the bot's key.", "Set channels."+a.name+".key to its current API key.")
	case status == http.StatusTooManyRequests:
		e := failure(channel.NotSent, "rate-limit", "Zulip asks the bot to slow down.", "Lengthen channels."+a.name+".poll if this lasts.")
		seconds, _ := strconv.ParseFloat(response.Header.Get("Retry-After"), 64) // without it, the core chooses the pause
		e.RetryAfter = time.Duration(seconds * float64(time.Second))
		return e
	case status >= http.StatusInternalServerError:
		return failure(channel.ServerError, "failing", "Zulip is failing.", "Check the Zulip server.")
	default:
		return failure(channel.Refused, "refused", "Zulip answered "+strconv.Itoa(status)+".", "Check the account ids and what the bot may do.")
	}
}

func failure(f channel.Failure, code, cause, remedy string) *channel.Error {
	return &channel.Error{Failure: f, Problem: channel.Problem{Code: "zulip-" + code, Cause: cause, Remedy: remedy}}
}
