package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/budget"
	"countersign/engine/internal/hosts"
	"countersign/engine/model"
	"countersign/engine/settings"
	"countersign/engine/tool"
	"countersign/store/words"
)

const (
	maxFallbacks     = 3
	maxParallel      = 1024
	minContextTokens = 1000
	// minResponseTokens is the least that some providers accept.
	minResponseTokens = 16
)

var (
	validID         = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,31}$`)
	validToolName   = regexp.MustCompile(`^[\w-]{1,64}$`)
	defaultToolsets = []string{"files", "web", "memory", "tasks"}
)

// Context is what agent files are checked against, and take their defaults from.
type Context struct {
	Toolsets []tool.Set
	People   []string
	Limits   Limits
}

// LoadAll reads every agent in dir. With an error, it still returns those that are right.
func LoadAll(dir string, c Context) ([]*Agent, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var agents []*Agent
	var errs []error
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			if strings.EqualFold(filepath.Ext(path), ".toml") {
				errs = append(errs, fmt.Errorf("%s: an agent is a folder; move this file to %s", path, filepath.Join(dir, "NAME", "agent.toml")))
			}
			continue
		}
		a, err := Load(path, c)
		if err == nil && slices.ContainsFunc(agents, func(other *Agent) bool { return other.ID == a.ID }) {
			err = fmt.Errorf("%s: another folder has the same name in different letter case; rename one", path)
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		agents = append(agents, a)
	}
	slices.SortFunc(agents, func(a, b *Agent) int { return strings.Compare(a.ID, b.ID) })
	return agents, errors.Join(errs...)
}

// CheckID refuses what cannot be an agent's id, with a [words.Refusal].
func CheckID(id string) error {
	if !validID.MatchString(id) {
		return words.Refuse("%q cannot be an agent's id; use up to 32 letters, digits, - and _", words.Line(id, 60))
	}
	return nil
}

// Load reads the agent in dir. Beside an error in its settings, it may return as much as it has read.
func Load(dir string, c Context) (*Agent, error) {
	if !validID.MatchString(strings.ToLower(filepath.Base(dir))) {
		return nil, fmt.Errorf("%s: an agent's folder is named with up to 32 letters, digits, - and _; rename it", dir)
	}
	files, err := ReadFiles(dir)
	if err != nil {
		return nil, err
	}
	return Parse(dir, files, c)
}

// Parse is [Load] for a folder that has the given files.
func Parse(dir string, files Files, c Context) (*Agent, error) {
	a := &Agent{
		ID: strings.ToLower(filepath.Base(dir)), Dir: dir, Files: files, Draft: exists(dir, DraftFile), activated: exists(dir, ActivatedFile),
		Identity: strings.TrimSpace(files[IdentityFile].Text), Soul: strings.TrimSpace(files[SoulFile].Text),
		Settings: Settings{Parallel: 4, MaxContextTokens: 64_000, Limits: c.Limits, Network: DefaultNetwork()},
	}
	for _, set := range c.Toolsets {
		if slices.Contains(defaultToolsets, set.Name) {
			a.Tools = append(a.Tools, set.Name)
		}
	}
	file, err := settings.Parse(files[SettingsFile].Path, []byte(files[SettingsFile].Text))
	if err != nil {
		return nil, err
	}
	if err := misplacedRules(file, c.Toolsets); err != nil {
		return nil, err
	}
	if err := file.Decode(&a.Settings); err != nil {
		return nil, err
	}
	return a, errors.Join(a.check(file, c), a.settleRoles(file))
}

func misplacedRules(file settings.Table, toolsets []tool.Set) error {
	var errs []error
	for _, set := range toolsets {
		for _, t := range set.Tools {
			if _, isSetting := settings.Fields(reflect.TypeFor[Settings]())[t.Name]; !isSetting && file.Has(t.Name) {
				errs = append(errs, file.Errorf(t.Name, "is not a setting here; move it under [policy]"))
			}
		}
	}
	return errors.Join(errs...)
}

func (a *Agent) check(file settings.Table, c Context) error {
	var errs []error
	var toolsets []string
	for _, set := range c.Toolsets {
		toolsets = append(toolsets, set.Name)
	}
	errs = append(errs,
		file.CheckNames("tools", "toolset", a.Tools, toolsets),
		file.CheckNames("people", "person", a.People, c.People),
		CheckPolicy(file, a.Policy, c.Toolsets),
		file.Blame("network", a.Network.Check()),
		file.Blame("limits", a.Limits.Check()))
	var wrongModel *channel.SettingError
	if a.Model != "" && errors.As(model.CheckName(a.Model), &wrongModel) {
		errs = append(errs, file.Errorf("model", "%s", wrongModel.Reason))
	}
	if a.SummaryModel != "" && errors.As(model.CheckName(a.SummaryModel), &wrongModel) {
		errs = append(errs, file.Errorf("summary_model", "%s", wrongModel.Reason))
	}
	for _, name := range a.FallbackModels {
		if errors.As(model.CheckName(name), &wrongModel) {
			errs = append(errs, file.Errorf("fallback_models", "has a name that %s", wrongModel.Reason))
		}
	}
	if len(a.FallbackModels) > maxFallbacks {
		errs = append(errs, file.Errorf("fallback_models", "can name %d models at most", maxFallbacks))
	}
	if a.Parallel < 1 || a.Parallel > maxParallel {
		errs = append(errs, file.Errorf("parallel", "must be from 1 to %d", maxParallel))
	}
	if a.MaxContextTokens < minContextTokens {
		errs = append(errs, file.Errorf("max_context_tokens", "must be at least %d", minContextTokens))
	}
	if a.DailyUSD != nil {
		errs = append(errs, file.Blame("", budget.Config{DailyUSD: *a.DailyUSD}.Check()))
	}
	errs = append(errs, CheckRules(file, a.Rules, c))
	for _, host := range a.TrustedHosts {
		errs = append(errs, file.Blame("trusted_hosts", hosts.Check(host)))
	}
	for _, host := range a.AllowHosts {
		errs = append(errs, file.Blame("allow_hosts", hosts.Check(host)))
	}
	return errors.Join(errs...)
}

// CheckPolicy refuses a rule in the file's [policy] for a tool that does not exist, as
// the tool that was meant would go unguarded. It puts the names in the tools' own spelling,
// and those that only a server can confirm in lower case.
func CheckPolicy(file settings.Table, policy approvals.Policy, toolsets []tool.Set) error {
	var names []string
	for _, set := range toolsets {
		for _, t := range set.Tools {
			names = append(names, t.Name)
		}
	}
	var errs []error
	for _, written := range slices.Sorted(maps.Keys(policy)) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, written) })
		name := strings.ToLower(written)
		switch {
		case i >= 0:
			name = names[i]
		case !slices.ContainsFunc(toolsets, func(set tool.Set) bool {
			return set.Prefix != "" && name != set.Prefix && strings.HasPrefix(name, set.Prefix)
		}):
			errs = append(errs, file.Errorf("policy."+written, "names no tool; %s", words.Suggest(written, names)))
			continue
		case !validToolName.MatchString(name):
			errs = append(errs, file.Errorf("policy."+written, "cannot be a tool's name; `countersign mcp tools` lists the names, and a pattern belongs in [[rules]]"))
			continue
		}
		rule := policy[written]
		delete(policy, written)
		policy[name] = rule
	}
	return errors.Join(errs...)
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
