package config

import (
	"errors"
	"slices"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/settings"
	"countersign/store/health"
)

// An Inspection is as much of a home's settings as can be read.
type Inspection struct {
	// Config is never nil. Unless Valid, it serves only to try the credentials.
	Config *Config
	// Valid means that countersign.toml is valid. The registry then holds the valid agents,
	// and Whole means that every agent is valid.
	Valid, Whole bool
	Results      []health.Result
}

// Inspect is [Load] with a result for each mistake. It goes on as far as it can.
func Inspect(home Home, plugins Plugins) Inspection {
	var c *Config
	text, err := readConfigFile(home)
	if err == nil {
		c, err = parseTables(home, text, plugins)
	}
	against, tablesRead := agent.Context{Toolsets: plugins.Modules.Toolsets(nil, nil), Limits: agent.DefaultLimits()}, err == nil
	if c != nil {
		against.Toolsets = c.toolsets()
	}
	if tablesRead {
		against.People, against.Limits, err = c.personNames(), c.Limits, c.checkRoutes()
	}
	agents, agentFindings := agent.Inspect(home.Agents(), against, !tablesRead)
	agentsRight := !slices.ContainsFunc(agentFindings, func(f health.Result) bool { return f.Status == health.Fail })
	if tablesRead {
		// The default agent may be missing only because it is wrong.
		if missing := c.setInstance(agents); agentsRight {
			err = errors.Join(err, missing)
		}
	}
	if c == nil {
		c = &Config{Home: home}
	}
	return Inspection{Config: c, Valid: err == nil, Whole: err == nil && agentsRight, Results: append(fileResults(home, err), agentFindings...)}
}

func fileResults(home Home, err error) []health.Result {
	switch {
	case err == nil:
		return []health.Result{health.Good("config", "%s is valid.", home.ConfigFile())}
	case errors.Is(err, ErrNoConfig):
		return []health.Result{health.Failure("config", home.ConfigFile()+" does not exist.", "Run `countersign init`, or name another folder with --home.")}
	}
	var findings []health.Result
	for mistake := range strings.SplitSeq(err.Error(), "\n") {
		findings = append(findings, health.Failure("config", mistake, "Correct the file. Until then the service does not start, and a running one keeps its last good settings."))
	}
	return findings
}

// A reading records the outcome of resolving one credential. It holds neither the reference nor the value.
type reading struct {
	owner, name string
	table       settings.Table
	key, scheme string
	err         error
}

// Resolved reports whether [Config.Resolve] read all credentials of a table: "model", "channels.NAME" or "mcp.NAME".
func (c *Config) Resolved(table string) bool {
	return !slices.ContainsFunc(c.readings, func(r reading) bool { return r.owner == table && r.err != nil })
}

// HasLiteral reports whether [Config.Resolve] found a credential in the file itself.
func (c *Config) HasLiteral() bool {
	return slices.ContainsFunc(c.readings, func(r reading) bool { return r.scheme == "" && r.err == nil })
}

// CredentialChecks returns a result for each credential that [Config.Resolve] read. besideService means
// that a service runs in another process, whose environment may have what this one lacks.
func (c *Config) CredentialChecks(besideService bool) []health.Result {
	var findings []health.Result
	for _, r := range c.readings {
		f := health.Good("credential:"+r.owner+"."+r.name, "Its %s: reference gives a value.", r.scheme)
		switch {
		case r.err != nil && r.scheme == "env" && besideService:
			f = health.Warning(f.Check, r.table.Blame(r.key, r.err).Error(), "The running service has an environment of its own. Set the variable here too, to have it tested.")
		case r.err != nil:
			f = health.Failure(f.Check, r.table.Blame(r.key, r.err).Error(), "Put the credential where the setting points, or correct the setting.")
		case r.scheme == "":
			f = health.Warning(f.Check, r.table.Errorf(r.key, "is written in the file itself").Error(),
				"Store it with `countersign secret set NAME`, and write \"secret:NAME\" in its place.")
		}
		findings = append(findings, f)
	}
	return findings
}
