package agent

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/people"
	"countersign/engine/budget"
	"countersign/engine/internal/netguard"
	"countersign/engine/internal/proxy"
	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/toolbox"
	"countersign/engine/model"
	"countersign/engine/settings"
	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	maxParallel      = 1024
	minContextTokens = 1000
	// minResponseTokens is the least that some providers accept.
	minResponseTokens = 16
)

// Settings is agent.toml.
type Settings struct {
	Description string `toml:"description"`
	// Provider names a table under [providers]. Empty means the [model] table.
	Provider string `toml:"provider"`
	// Model is the model's name. Empty means the provider's own. This and the other models are read by [Settings.Lineup].
	Model string `toml:"model"`
	// FallbackModels are tried in order when the model is unavailable.
	FallbackModels []string `toml:"fallback_models"`
	// SummaryModel summarises old messages. Empty means Model.
	SummaryModel string `toml:"summary_model"`
	// Tools names toolsets.
	Tools []string `toml:"tools"`
	// People are those who may use the agent. Nil means everyone listed.
	People []string `toml:"people"`
	// Parallel is how many conversations it works on at once.
	Parallel int `toml:"parallel"`
	// MaxContextTokens limits a whole request: the prompt, the tools and the conversation.
	MaxContextTokens int `toml:"max_context_tokens"`
	// AllowHosts are the private and loopback hosts that its web tools and its sandbox's proxy may reach.
	AllowHosts []string              `toml:"allow_hosts"`
	Policy     approvals.Policy      `toml:"policy"`
	Rules      []approvals.Condition `toml:"rules"`
	// TrustedHosts are those whose replies are not foreign text.
	TrustedHosts []string `toml:"trusted_hosts"`
	// StrictTaint means that after foreign text, every fetch, search and read-only call needs a person too.
	StrictTaint bool `toml:"strict_taint"`
	// DailyUSD is the agent's own limit, within the instance's. Nil means none.
	DailyUSD *float64 `toml:"daily_usd"`
	Limits   Limits   `toml:"limits"`
	Network  Network  `toml:"network"`
}

// Network is an agent's [network] table: three ways for data to leave the machine, each set by itself.
type Network struct {
	// Search allows the agent to search the web.
	Search bool `toml:"search"`
	// DataCollection replaces that of the [model] table unless it is empty.
	DataCollection string `toml:"data_collection"`
	// Sandbox is the network that commands and scripts get when they ask for one.
	Sandbox proxy.Reach `toml:"sandbox"`
}

// Limits is a [limits] table: what one run may use.
type Limits struct {
	// Steps counts model calls.
	Steps          int `toml:"steps"`
	ResponseTokens int `toml:"response_tokens"`
	// RunTokens counts the prompt and completion tokens of all steps.
	RunTokens int `toml:"run_tokens"`
	// RunTime leaves out any time for which the service was stopped.
	RunTime time.Duration `toml:"run_time"`
	// RepeatedCalls is how often one tool may be called with the same arguments.
	RepeatedCalls int `toml:"repeated_calls"`
	// Sandbox is for each command or script.
	Sandbox sandbox.Limits `toml:"sandbox"`
}

// DefaultLimits returns limits that ordinary work stays well below.
func DefaultLimits() Limits {
	return Limits{Steps: 30, ResponseTokens: 8192, RunTokens: 1_000_000, RunTime: 15 * time.Minute, RepeatedCalls: 5, Sandbox: sandbox.DefaultLimits()}
}

// Check refuses limits under which nothing could run, with a [*channel.SettingError].
func (l Limits) Check() error {
	for _, limit := range []struct {
		key          string
		value, least int
	}{
		{"steps", l.Steps, 1}, {"response_tokens", l.ResponseTokens, minResponseTokens},
		{"run_tokens", l.RunTokens, 1}, {"repeated_calls", l.RepeatedCalls, 1},
	} {
		if limit.value < limit.least {
			return &channel.SettingError{Key: limit.key, Reason: fmt.Sprintf("must be at least %d", limit.least)}
		}
	}
	return l.Sandbox.Check()
}

func defaultSettings(c Context) Settings {
	s := Settings{Parallel: 4, MaxContextTokens: 64_000, Limits: c.Limits, Network: Network{Search: true}}
	for _, set := range c.Toolsets {
		if set.Default {
			s.Tools = append(s.Tools, set.Name)
		}
	}
	return s
}

func (s Settings) check(file settings.Table, c Context) error {
	var toolsets []string
	for _, set := range c.Toolsets {
		if !set.Implied {
			toolsets = append(toolsets, set.Name)
		}
	}
	errs := []error{
		file.CheckNames("tools", "toolset", s.Tools, toolsets),
		file.CheckNames("people", "person", s.People, c.People),
		s.checkModels(file, c.Providers),
		CheckPolicy(file, s.Policy, c.Toolsets),
		file.Blame("network", model.CheckDataCollection(s.Network.DataCollection)),
		file.Blame("limits", s.Limits.Check()),
	}
	if s.Parallel < 1 || s.Parallel > maxParallel {
		errs = append(errs, file.Errorf("parallel", "must be from 1 to %d", maxParallel))
	}
	if s.MaxContextTokens < minContextTokens {
		errs = append(errs, file.Errorf("max_context_tokens", "must be at least %d", minContextTokens))
	}
	if s.DailyUSD != nil {
		errs = append(errs, file.Blame("", budget.Config{DailyUSD: *s.DailyUSD}.Check()))
	}
	errs = append(errs, CheckRules(file, s.Rules, c))
	for _, host := range s.TrustedHosts {
		errs = append(errs, file.Blame("trusted_hosts", netguard.Check(host)))
	}
	for _, host := range s.AllowHosts {
		errs = append(errs, file.Blame("allow_hosts", netguard.Check(host)))
	}
	return errors.Join(errs...)
}

var oneWord = regexp.MustCompile(`^[A-Za-z]+$`)

// misplacedPolicy refuses a tool's rule that is written above [policy], where it would be reported as an unknown setting.
func misplacedPolicy(file settings.Table, toolsets []toolbox.Set) error {
	known := settings.Fields(reflect.TypeFor[Settings]())
	var errs []error
	for _, name := range toolbox.ToolNames(toolsets) {
		if _, isSetting := known[name]; !isSetting && file.Has(name) {
			errs = append(errs, file.Errorf(name, "is not a setting here; move it under [policy]"))
		}
	}
	return errors.Join(errs...)
}

// CheckPolicy refuses a rule in the file's [policy] for a tool that does not exist, as
// the tool that was meant would go unguarded. It puts the names in the tools' own spelling,
// and those that only a server can confirm in lower case.
func CheckPolicy(file settings.Table, policy approvals.Policy, toolsets []toolbox.Set) error {
	names := toolbox.ToolNames(toolsets)
	var errs []error
	for _, written := range slices.Sorted(maps.Keys(policy)) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, written) })
		name := strings.ToLower(written)
		switch {
		case i >= 0:
			name = names[i]
		case !slices.ContainsFunc(toolsets, func(set toolbox.Set) bool {
			return set.Prefix != "" && name != set.Prefix && strings.HasPrefix(name, set.Prefix)
		}):
			errs = append(errs, file.Errorf("policy."+written, "names no tool; %s", text.Suggest(written, names)))
			continue
		case !toolbox.ValidName.MatchString(name):
			errs = append(errs, file.Errorf("policy."+written, "cannot be a tool's name; `countersign mcp tools` lists the names, and a pattern belongs in [[rules]]"))
			continue
		}
		rule := policy[written]
		delete(policy, written)
		policy[name] = rule
	}
	return errors.Join(errs...)
}

// CheckRules refuses [[rules]] that could never match, as what they were meant for would
// go unguarded. It puts the approvers' names in lower case.
func CheckRules(file settings.Table, rules []approvals.Condition, c Context) error {
	var errs []error
	for i, rule := range rules {
		file := file.Entry("rules", i)
		if problem := ruleProblem(rule, c.Toolsets); problem != "" {
			errs = append(errs, file.Errorf("rules", "number %d %s", i+1, problem))
		}
		errs = append(errs, file.CheckNames("rules.approvers", "person", rule.Approvers, c.People))
	}
	return errors.Join(errs...)
}

func ruleProblem(rule approvals.Condition, toolsets []toolbox.Set) string {
	var covered, onFiles, outward, onCommands bool
	for _, set := range toolsets {
		covered = covered || set.Prefix != "" && rule.CouldCover(set.Prefix)
		onCommands = onCommands || set.CommandTool != "" && rule.Covers(set.CommandTool)
		for _, t := range set.Tools {
			if rule.Covers(t.Name) {
				covered, onFiles, outward = true, onFiles || t.Files != nil, outward || t.Effect == tool.Outward && !set.NoRequests
			}
		}
	}
	isEmpty := func(list []string) bool { return list != nil && (len(list) == 0 || slices.Contains(list, "")) }
	switch {
	case !covered:
		return "needs tool = the name of a tool, or a pattern such as file_*; " + text.Suggest(rule.Tool, toolbox.ToolNames(toolsets))
	case rule.Rule == "" && rule.Approvers == nil && rule.ExpireAfter == 0 && rule.ReadOnly == nil && rule.NotRequester == nil:
		return "sets nothing; give it rule, approvers, not_requester, expire_after or read_only"
	case slices.ContainsFunc([][]string{rule.Method, rule.Host, rule.Path, rule.Approvers}, isEmpty):
		return "has an empty list or pattern; fill it in, or remove its key"
	case rule.Rule == approvals.ApproveTwo && rule.Approvers != nil && !slices.ContainsFunc(rule.Approvers, people.IsGroup) &&
		!slices.ContainsFunc(rule.Approvers, func(name string) bool { return !strings.EqualFold(name, rule.Approvers[0]) }):
		return "needs two people and names one; add another to approvers"
	case slices.ContainsFunc(rule.Method, func(method string) bool { return !oneWord.MatchString(method) }):
		return `has a method that is not one word; write it like "GET" or ["PUT", "POST"]`
	case rule.Command != nil && !onCommands:
		return "has a command, which only the tool shell has"
	case rule.CommandProblem() != "":
		return rule.CommandProblem()
	case rule.ReadOnly != nil && !outward:
		return "has read_only, which a rule can set only for HTTP requests; a runbook or an MCP server has read_only in its own table"
	case rule.Path != nil && !onFiles:
		return "has a path, which only the tools that read or save a workspace file have"
	case (rule.Method != nil || rule.Host != nil) && !outward:
		return "has a method or host, which only the web, browser and remote tools have"
	case slices.ContainsFunc(rule.Host, func(host string) bool {
		return strings.ContainsAny(host, "/@, ") || strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII })
	}):
		return `has a host with a scheme, a user, a path, a space, a comma or letters outside ASCII; write it like "api.example.com" or "*.example.com"`
	case slices.ContainsFunc(rule.Path, func(p string) bool { return !filepath.IsLocal(p) || strings.HasSuffix(p, "/") }):
		return `has a path that is absolute, leaves the workspace or ends in /; write it like "reports/**"`
	case rule.ReadOnly != nil && *rule.ReadOnly:
		return readOnlyProblem(rule)
	}
	return ""
}
