// Package remote lets agents list, get, put and share files on the operator's WebDAV, SFTP and FTPS servers.
//
// No call leaves the remote's folder or the workspace, and no file is held in memory. What is listed or got is
// foreign text. An upload sends the bytes that its card was made for, to the server that the card named, and
// replaces only a file that the card described. No error quotes a server, except beside a result's Source.
//
// This package is not part of the promised API and may change.
package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"countersign/engine/instance"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	table     = "remotes"
	toolset   = "remote"
	setPrefix = toolset + ":"
	getTool   = "remote_get"
	shareTool = "remote_share"

	// lookTimeout is for a call that moves no file.
	lookTimeout = time.Minute
	// transferTimeout leaves time to clean up within the engine's limit on a call.
	transferTimeout = 9 * time.Minute
	auditTimeout    = 10 * time.Second
)

// Module is the feature "remote".
type Module struct{}

var _ interface {
	module.Configurable
	module.Prober
	module.ToolProvider
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "remote" }

// Toolsets implements [module.ToolProvider]. A tool can be in only one set, so each remote's set includes the one with the tools.
func (Module) Toolsets(h *module.Host, tables instance.Tables) []module.Toolset {
	sets := []module.Toolset{{
		Set: tool.Set{Name: toolset, Tools: tools(h)}, Implied: true,
		Note: func(agent string) (string, error) { return note(serversOf(h.Settings(), agent)), nil },
		Withheld: func(agent string) []string {
			if slices.ContainsFunc(serversOf(h.Settings(), agent), (*server).isNextcloud) {
				return nil
			}
			return []string{shareTool}
		},
	}}
	for _, name := range configOf(tables).names() {
		sets = append(sets, module.Toolset{Set: tool.Set{Name: setPrefix + name}, Includes: []string{toolset}})
	}
	return sets
}

func tools(h *module.Host) []tool.Tool {
	const where = `"remote":{"type":"string"},"path":{"type":"string"},`
	return []tool.Tool{
		{
			Name: "remote_list", Description: "List a folder on a remote.",
			Schema: toolbox.Schema(where+`"after":{"type":"string"}`, "remote"),
			Effect: tool.Outward, Consent: tool.Auto, ReadOnly: true, Plan: module.WithHost(h, planList), Run: module.WithHost(h, list),
		},
		{
			Name: getTool, Description: "Download a remote's file into the workspace.",
			Schema: toolbox.Schema(where+`"save_as":{"type":"string"}`, "remote", "path"),
			Effect: tool.Outward, Consent: tool.Auto, ReadOnly: true, Files: savedFile, Plan: module.WithHost(h, planGet), Run: module.WithHost(h, get),
		},
		{
			Name: "remote_put", Description: "Upload a workspace file to path on a remote. Missing folders are made.",
			Schema: toolbox.Schema(where+`"file":{"type":"string"},"overwrite":{"type":"boolean"}`, "remote", "file"),
			Effect: tool.Outward, Files: sentFile, Plan: module.WithHost(h, planPut), Run: module.WithHost(h, put),
		},
		{
			Name: shareTool, Description: "Share a path on a Nextcloud remote, read-only, and get its link. Give one of user, group (their Nextcloud ids) and public.",
			Schema: toolbox.Schema(where+`"user":{"type":"string"},"group":{"type":"string"},"public":{"type":"boolean"}`, "remote", "path"),
			Effect: tool.Outward, Plan: module.WithHost(h, planShare), Run: module.WithHost(h, share),
		},
	}
}

func note(servers []*server) string {
	var each []string
	for _, s := range servers {
		kind := s.kind()
		if s.PublicLinks {
			kind += ", allows public links"
		}
		each = append(each, s.name+" ("+kind+")")
	}
	return "Your remotes: " + strings.Join(each, ", ") + ". A path on a remote is relative to its folder."
}

// serversOf returns the remotes that an agent has.
func serversOf(settings *instance.Settings, agent string) (servers []*server) {
	a := settings.Get(agent)
	for _, name := range configOf(settings.Tables).names() {
		if a != nil && slices.Contains(a.Tools, setPrefix+name) {
			servers = append(servers, serverNamed(settings.Tables, name))
		}
	}
	return servers
}

func serverNamed(tables instance.Tables, name string) *server {
	r := configOf(tables)[name]
	at, _ := r.parseURL() // CheckConfig has seen to that
	return &server{Remote: r, endpoint: at, name: name, via: instance.Table[netguard.Upstream](tables)}
}

// placeArgs are the arguments that every tool has.
type placeArgs struct {
	Remote string `json:"remote"`
	Path   string `json:"path"`
}

// resolve checks the arguments against the present settings. It is called again when a call runs, as they may have changed since its card.
func (a placeArgs) resolve(c module.Call) (place, error) {
	var names []string
	for _, s := range serversOf(c.Settings(), c.Agent) {
		if names = append(names, s.name); s.name != strings.TrimPrefix(strings.ToLower(strings.TrimSpace(a.Remote)), setPrefix) {
			continue
		}
		if c.Precondition != "" && !strings.HasPrefix(c.Precondition, s.identity()+"\n") {
			return place{}, errors.New("the remote's address or account has changed since the call was made, so nothing was done; make a new call")
		}
		path, err := cleanPath(a.Path)
		return place{s, path}, err
	}
	return place{}, tool.Boundary("this agent has no remote %q; %s", text.Line(a.Remote, 40), text.Suggest(a.Remote, names))
}

// precondition binds a call to the server, and to the states that its card describes.
func (s *server) precondition(states ...string) string {
	return s.identity() + "\n" + strings.Join(states, "\n")
}

// stateIn returns one of the states in a call's precondition.
func stateIn(c tool.Call, index int) string {
	if states := strings.Split(c.Precondition, "\n")[1:]; index < len(states) {
		return states[index]
	}
	return ""
}

// record audits what a call has done. That cannot be taken back, so a failure here is only a sentence to add to the result.
func record(ctx context.Context, c module.Call, action string, at place, detail audit.Detail) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTimeout)
	defer cancel()
	detail["address"] = at.address()
	err := c.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		return audit.Append(tx, audit.Agent(c.Agent, "", c.Run), action, at.name, detail)
	})
	if err != nil {
		slog.Error("a call on a remote could not be audited", "action", action, "remote", at.name, "error", err)
		return fmt.Sprintf(" The audit row %s could not be written; tell the operator.", action)
	}
	return ""
}
