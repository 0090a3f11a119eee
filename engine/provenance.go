package engine

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/tools/shell"
	"countersign/engine/tool"
	"countersign/store"
)

// foreign reports whether text from the source taints the agent's run.
func foreign(a *agent.Agent, source string) bool {
	u, err := url.Parse(source)
	if err != nil || u.Host == "" {
		return source != ""
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return !listsHost(a.TrustedHosts, net.JoinHostPort(u.Hostname(), port))
}

// listsHost reports whether a list of "host" and "host:port" has the one given as "host:port".
func listsHost(list []string, hostPort string) bool {
	host, _, _ := net.SplitHostPort(hostPort) // without a host, nothing matches
	return slices.ContainsFunc(list, func(entry string) bool {
		return strings.EqualFold(entry, hostPort) || host != "" && strings.EqualFold(strings.Trim(entry, "[]"), host)
	})
}

// applyTaint makes an outward call need a person once its run has read foreign text. Only
// searches and fetches can stay free.
func (c *gatedCall) applyTaint(ruling approvals.Result) (approvals.Result, error) {
	read, err := taint.Conversation(c.conversation.ID).Source(c.db)
	if c.taint = cmp.Or(read, c.plan.Foreign); err != nil || c.taint == "" || !c.outward() {
		return ruling, err
	}
	if read == "" {
		return ruling.Tighten("it can read foreign text in the workspace"), nil
	}
	if c.facts().WebRead && !c.agent.StrictTaint {
		return c.judgeWebRead(ruling)
	}
	return ruling.Tighten("the run has read foreign text"), nil
}

// carry marks the conversation with what a text about the call brings into it, and frames that.
func (c *gatedCall) carry(tx *store.Tx, text, source string) (string, error) {
	source, err := c.markConversation(tx, source)
	return taint.Frame(source, text), err
}

// markConversation marks the conversation with the source, or else with that of the files
// which the call has read, and returns it.
func (c *gatedCall) markConversation(tx *store.Tx, source string) (_ string, err error) {
	if source == "" {
		if source, err = c.sourceOfRead(tx, c.agent, c.files); err != nil {
			return "", err
		}
	}
	return source, taint.Conversation(c.conversation.ID).Mark(tx, source)
}

// sourceOfRead returns the source of any foreign text in the files that a call has read.
// Ask after the call, as a writer marks a file before it writes.
func (e *Engine) sourceOfRead(q store.Querier, reader *agent.Agent, files tool.Files) (string, error) {
	if files.Reads == "" {
		return "", nil
	}
	return taint.WorkspaceOf(e.parts.Agents(), reader).Source(q, files.Reads)
}

// markWritten marks the file that a call of a tainted run is about to write.
func markWritten(tx *store.Tx, agent string, files tool.Files, source string) error {
	if !files.Writes {
		return nil
	}
	return taint.File(agent, files.Path).Mark(tx, source)
}

// filesOf returns what a call does in the workspace, and refuses one that must not be used.
func filesOf(a *agent.Agent, t *toolbox.Tool, call tool.Call) (files tool.Files, err error) {
	if t.Files != nil || t.Set == shell.Name {
		if err := a.CheckWorkspace(); err != nil {
			return files, err
		}
	}
	if t.Files == nil {
		return files, nil
	}
	err = store.CatchPanic(func() error {
		files = t.Files(call)
		files.Reads = cmp.Or(files.Reads, taint.Symlinks)
		return nil
	})
	return files, err
}
