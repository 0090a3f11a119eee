// Package statuspage is a tool with which an agent publishes to a status page.
package statuspage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"countersign/engine/tool"
)

// secretName is that of the page's token in the vault.
const secretName = "status_page"

// Set returns the toolset "status", which posts to the address.
func Set(address string) tool.Set {
	return tool.Set{Name: "status", Tools: []tool.Tool{{
		Name:        "status_post",
		Description: "Publish an update on the public status page.",
		Schema: json.RawMessage(`{"type":"object","required":["state","text"],"properties":{
			"state":{"enum":["investigating","resolved"]},
			"text":{"type":"string","maxLength":500}}}`),
		Effect:  tool.Outward,
		Consent: tool.Approve,
		Plan:    tool.WithArgs(page(address).plan),
		Run:     tool.WithArgs(page(address).post),
	}}}
}

type update struct {
	State string `json:"state"`
	Text  string `json:"text"`
}

type page string

// open returns the page's address, and its token if the agent may send that there.
func (p page) open(ctx context.Context, c tool.Call) (*url.URL, string, error) {
	to, err := url.Parse(string(p))
	if err != nil || to.Host == "" {
		return nil, "", errors.New("there is no status page; the operator can set STATUS_PAGE_URL")
	}
	token, err := c.SecretFor(ctx, secretName, to)
	return to, token, err
}

func (p page) plan(ctx context.Context, c tool.Call, u update) (tool.Plan, error) {
	to, _, err := p.open(ctx, c)
	if err != nil {
		return tool.Plan{}, err
	}
	return tool.Plan{
		Summary:      fmt.Sprintf("Set the status page at %s to %s", to.Host, u.State),
		Notes:        []string{"Customers see this at once."},
		Scope:        u.State,
		Precondition: string(p),
	}, nil
}

func (p page) post(ctx context.Context, c tool.Call, _ update) (tool.Result, error) {
	if c.Precondition != string(p) {
		return tool.Result{}, errors.New("the status page has moved since this was approved; ask again")
	}
	to, token, err := p.open(ctx, c)
	if err != nil {
		return tool.Result{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(c.Args))
	if err != nil {
		return tool.Result{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+token)
	if err := c.Secrets.Audit(ctx, []string{secretName}, to.Host); err != nil {
		return tool.Result{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return tool.Result{}, fmt.Errorf("the status page did not answer: %w", tool.ErrUnknown)
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status >= 400 && status < 500:
		return tool.Result{}, fmt.Errorf("the status page refused the update with status %d", status)
	case status >= 300:
		return tool.Result{}, fmt.Errorf("the status page answered with status %d: %w", status, tool.ErrUnknown)
	}
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, 16<<10))
	if err != nil {
		answer = nil // a part could end in half a secret, which would not be masked
	}
	return tool.Result{Text: "Published. " + string(answer), Source: to.Scheme + "://" + to.Host}, nil
}

// client follows no redirect, which could take the token elsewhere.
var client = &http.Client{
	Timeout:       30 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}
