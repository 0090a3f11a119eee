package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"countersign/engine/internal/taint"
	"countersign/engine/tool"
	"countersign/store/text"
)

const maxImages = 8

// refusals are the errors that a server gives before it runs a tool.
var refusals = []int64{jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams}

// A callProgress records how far a call has got, which decides whether a failure leaves its outcome unknown. The wire
// fills it in.
type callProgress struct {
	// sent is set before the first byte may have reached the server.
	sent   atomic.Bool
	status atomic.Int32
}

type progressKey struct{}

func progressOf(ctx context.Context) *callProgress {
	if p, found := ctx.Value(progressKey{}).(*callProgress); found {
		return p
	}
	return new(callProgress)
}

// scope ties a grant to one version of a tool.
func (d Definition) scope() string { return "version " + d.Version[:24] }

// title puts a tool's name in words: "Send email (crm__send_email)". Its description is not used, as the server could make that say anything.
func (d Definition) title(server string) string {
	words := text.Line(strings.NewReplacer("_", " ", "-", " ").Replace(strings.TrimPrefix(d.Name, server+separator)), len(d.Name))
	return strings.TrimSuffix(text.Sentence(words), ".") + " (" + d.Name + ")"
}

// tool wraps a server's tool. It is outward and by default needs approval, whatever the server's hints claim.
// The caller holds the lock.
func (p *Pool) tool(server string, d Definition) tool.Tool {
	return tool.Tool{
		Name: d.Name, Description: d.Description, Schema: d.Schema, Effect: tool.Outward, Consent: tool.Approve,
		ReadOnly: p.config[server].declaresReadOnly(d.Name),
		Plan: func(_ context.Context, c tool.Call) (tool.Plan, error) {
			summary := fmt.Sprintf("Call %s with %s", d.Name, text.Line(p.db.Secrets.Scrub(string(c.Args)), 200))
			return tool.Plan{
				Summary: summary, Title: d.title(server), Precondition: d.Version,
				Scope: d.scope(), Covers: "every call of this tool, with any arguments,",
			}, nil
		},
		Run: func(ctx context.Context, c tool.Call) (tool.Result, error) { return p.run(ctx, server, d.Name, c) },
	}
}

func (p *Pool) run(ctx context.Context, server, name string, c tool.Call) (tool.Result, error) {
	got, err := p.ask(ctx, server, toCall)
	if err != nil {
		return tool.Result{}, fmt.Errorf("it did not run: %w", err)
	}
	defer got.release()
	d, found := got.tools.find(name)
	if d.Held {
		return tool.Result{}, fmt.Errorf("it did not run: %w", heldError(server, name))
	}
	if !found || d.Version != c.Precondition {
		return tool.Result{}, errors.New("it did not run: the server or its definition of this tool has changed since the call was made; ask again")
	}
	began := taint.Now()
	result, err := got.call(ctx, d.Remote, c.Args)
	if unrecorded := p.markWritten(ctx, got.target, c.Agent, began); unrecorded != nil {
		return result, fmt.Errorf("what it wrote could not be recorded (%w), so %w", unrecorded, tool.ErrUnknown)
	}
	return result, err
}

func (c *connection) call(ctx context.Context, remote string, args json.RawMessage) (tool.Result, error) {
	progress := new(callProgress)
	limited, cancel := context.WithTimeout(context.WithValue(ctx, progressKey{}, progress), c.timeout())
	defer cancel()
	answer, err := c.session.CallTool(limited, &sdk.CallToolParams{Name: remote, Arguments: args})
	if err != nil && !progress.sent.Load() {
		return tool.Result{}, fmt.Errorf("it did not run: the connection to the MCP server %s failed before the call was sent", c.name)
	}
	result := tool.Result{Source: sourceOf(c.name)}
	var said *jsonrpc.Error
	switch status := int(progress.status.Load()); {
	case err == nil && answer.NeedsInput():
		return result, fmt.Errorf("the server broke off to ask for input, which Countersign does not give, so %w", tool.ErrUnknown)
	case err == nil && answer.IsError:
		text, _ := render(answer)
		return result, fmt.Errorf("the tool reported an error: %s", text)
	case err == nil:
		result.Text, result.Images = render(answer)
		return result, nil
	case errors.As(err, &said) && slices.Contains(refusals, said.Code) && status < http.StatusInternalServerError:
		return result, fmt.Errorf("the server refused the call: %s", said.Message)
	case status/100 == 4 && status != http.StatusRequestTimeout:
		return result, fmt.Errorf("it did not run: the server answered %d %s", status, http.StatusText(status))
	case ctx.Err() != nil:
		return result, fmt.Errorf("it was stopped before the server answered, so %w", tool.ErrUnknown)
	case limited.Err() != nil:
		return result, fmt.Errorf("the server did not answer within its timeout of %s, so %w", text.Duration(c.timeout()), tool.ErrUnknown)
	case status >= http.StatusMultipleChoices:
		return result, fmt.Errorf("the server answered %d %s, so %w", status, http.StatusText(status), tool.ErrUnknown)
	case said == nil || c.URL != "" && status == 0:
		return result, fmt.Errorf("the connection was lost, or the answer was unreadable or over %d MiB, so %w", maxMessageBytes>>20, tool.ErrUnknown)
	}
	return result, fmt.Errorf("the server failed, so %w: %s", tool.ErrUnknown, said.Message)
}

// render turns a result into text and images, with a note in place of each part that it leaves out.
func render(answer *sdk.CallToolResult) (text string, images [][]byte) {
	var parts []string
	var hasText bool
	attach := func(kind string, data []byte) {
		if strings.HasPrefix(kind, "image/") && len(images) < maxImages {
			images = append(images, data)
			parts = append(parts, fmt.Sprintf("[Image %d]", len(images)))
		} else {
			parts = append(parts, fmt.Sprintf("[Left out: %d bytes of %q]", len(data), kind))
		}
	}
	for _, content := range answer.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			parts, hasText = append(parts, c.Text), true
		case *sdk.ImageContent:
			attach(c.MIMEType, c.Data)
		case *sdk.AudioContent:
			attach(c.MIMEType, c.Data)
		case *sdk.ResourceLink:
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("[Resource %s] %s %s", c.URI, c.Name, c.Description)))
		case *sdk.EmbeddedResource:
			if c.Resource != nil {
				if parts = append(parts, strings.TrimSpace("[Resource "+c.Resource.URI+"]\n"+c.Resource.Text)); len(c.Resource.Blob) > 0 {
					attach(c.Resource.MIMEType, c.Resource.Blob)
				}
			}
		default:
			parts = append(parts, "[Left out: content of an unknown kind]")
		}
	}
	// A server that sends both is meant to say the same in each.
	if structured, err := json.Marshal(answer.StructuredContent); err == nil && answer.StructuredContent != nil && !hasText {
		parts = append(parts, string(structured))
	}
	return strings.Join(parts, "\n"), images
}
