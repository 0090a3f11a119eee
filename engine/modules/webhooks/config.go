package webhooks

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	off                = "off"
	defaultMaxTasks    = 10
	highestMaxTasks    = 1000
	longestInstruction = 32 << 10
)

// Ingress is the [ingress] table.
type Ingress struct {
	Listen string `toml:"listen"`
	// PerMinute is how many deliveries each webhook takes in a minute.
	PerMinute int `toml:"per_minute"`
}

// Config is the [webhooks] table.
type Config map[string]Webhook

// A Webhook is one [webhooks.NAME] table.
type Webhook struct {
	Kind   string         `toml:"kind"`
	Secret channel.Secret `toml:"secret"`

	Agent       string `toml:"agent"`
	Instruction string `toml:"instruction"`
	Run         string `toml:"run"`

	ReportTo  string   `toml:"report_to"`
	Priority  string   `toml:"priority"`
	BudgetUSD *float64 `toml:"budget_usd"`
	MaxTasks  *int     `toml:"max_tasks"`

	// These are templates, in which {path} stands for a field of the payload.
	Title       string `toml:"title"`
	Key         string `toml:"key"`
	Fingerprint string `toml:"fingerprint"`
	// When and CloseWhen are tables as TOML gives them, whose keys must keep their letter case.
	When      any `toml:"when"`
	CloseWhen any `toml:"close_when"`

	// CheckConfig derives the rest.
	name            string
	when, closeWhen filter
	call            *taskboard.RunbookCall
	priority        int
	budgetNano      int64
}

func configOf(tables instance.Tables) Config   { return instance.Table[Config](tables) }
func ingressOf(tables instance.Tables) Ingress { return instance.Table[Ingress](tables) }

func (c Config) names() []string { return slices.Sorted(maps.Keys(c)) }

// NewConfig implements [module.Configurable].
func (Module) NewConfig() (string, any) { return "webhooks", new(Config) }

// MoreConfigs implements [module.MultiConfigurable].
func (Module) MoreConfigs() []module.Configurable { return []module.Configurable{Ingress{}} }

// NewConfig implements [module.Configurable].
func (Ingress) NewConfig() (string, any) {
	return "ingress", &Ingress{Listen: "127.0.0.1:8738", PerMinute: 12_000}
}

// CheckConfig implements [module.Configurable].
func (Ingress) CheckConfig(c module.ConfigContext) error {
	ingress := ingressOf(c.Tables)
	_, port, err := net.SplitHostPort(ingress.Listen)
	if _, notNumber := strconv.ParseUint(port, 10, 16); ingress.Listen != off && (err != nil || notNumber != nil) {
		return c.File.Errorf("ingress.listen", `must be an address and port such as "127.0.0.1:8738", or "off"`)
	}
	if ingress.PerMinute < 1 {
		return c.File.Errorf("ingress.per_minute", "must be at least 1")
	}
	return nil
}

var validName = text.NewName(`[a-z0-9][a-z0-9_-]*`, 40)

// CheckConfig implements [module.Configurable]. It fills in the defaults of each webhook's kind.
func (Module) CheckConfig(c module.ConfigContext) error {
	config := configOf(c.Tables)
	var errs []error
	for _, name := range config.names() {
		w := config[name]
		w.name = name
		for _, err := range []error{w.checkSender(), w.checkWork(c), w.checkTask(), w.checkFields()} {
			errs = append(errs, c.File.Blame("webhooks."+name, err))
		}
		config[name] = w
	}
	return errors.Join(errs...)
}

func wrong(key, format string, args ...any) error {
	return &channel.SettingError{Key: key, Reason: fmt.Sprintf(format, args...)}
}

// blame puts the error of a parser, if there is one, on a key.
func blame(key string, err error) error {
	if err == nil {
		return nil
	}
	return wrong(key, ": %v", err)
}

func (w *Webhook) checkSender() error {
	w.Kind = strings.ToLower(strings.TrimSpace(w.Kind))
	switch _, known := kinds[w.Kind]; {
	case !validName.MatchString(w.name):
		return errors.New("its name is part of its address, so use up to 40 small letters, digits, - and _")
	case w.Kind == "":
		return wrong("kind", "is missing; %s", text.Suggest("", kindNames()))
	case !known:
		return wrong("kind", "is %q, which is no kind of sender; %s", text.Line(w.Kind, 40), text.Suggest(w.Kind, kindNames()))
	case w.Secret == "":
		return wrong("secret", "is missing, and no delivery is taken without one; store it with `countersign secret set %s`, and write \"secret:%[1]s\"", w.name)
	}
	return nil
}

// checkWork checks what a delivery sets going.
func (w *Webhook) checkWork(c module.ConfigContext) error {
	w.Instruction = strings.TrimSpace(w.Instruction)
	switch {
	case w.Run != "" && (w.Agent != "" || w.Instruction != ""):
		return wrong("run", "calls a runbook without a model, so it takes no agent and no instruction; keep one or the other")
	case w.Run != "":
		call, err := taskboard.ParseRunbookCall(w.Run)
		if w.call = &call; err == nil {
			err = module.CheckRunbookTemplate(c.Toolsets, call)
		}
		return blame("run", err)
	case w.Instruction == "":
		return wrong("instruction", `is missing; say what the agent is to do, as in "Find the cause, propose a fix, and report.", or give the webhook a runbook to run`)
	case len(w.Instruction) > longestInstruction:
		return wrong("instruction", "is over %d KiB; put the details in a skill", longestInstruction>>10)
	case strings.ContainsAny(strings.TrimSpace(w.Agent), "@, "):
		return wrong("agent", "must be the id of one agent")
	}
	return nil
}

func (w *Webhook) checkTask() (err error) {
	if w.ReportTo != "" {
		if _, err := relay.ParseAddress(w.ReportTo); err != nil {
			return blame("report_to", err)
		}
	}
	if w.priority, err = taskboard.ParsePriority(cmp.Or(w.Priority, "normal")); err != nil {
		return blame("priority", err)
	}
	if w.BudgetUSD != nil {
		if w.budgetNano, err = taskboard.ParseBudget(strconv.FormatFloat(*w.BudgetUSD, 'f', -1, 64)); err != nil {
			return blame("budget_usd", err)
		}
	}
	if w.maxTasks() < 1 || w.maxTasks() > highestMaxTasks {
		return wrong("max_tasks", "must be from 1 to %d", highestMaxTasks)
	}
	return nil
}

// checkFields checks the settings that refer to fields of the payload.
func (w *Webhook) checkFields() (err error) {
	k := kinds[w.Kind]
	w.Title, w.Key, w.closeWhen = cmp.Or(w.Title, k.title), cmp.Or(w.Key, k.key), k.closeWhen
	for _, setting := range [][2]string{{"title", w.Title}, {"key", w.Key}, {"fingerprint", w.Fingerprint}} {
		if strings.ContainsAny(placeholder().ReplaceAllString(setting[1], ""), "{}") {
			return wrong(setting[0], "has a stray brace; write a field of the payload like {commonLabels.alertname}")
		}
	}
	if w.when, err = parseFilter(w.When); err != nil {
		return wrong("when", "%v", err)
	}
	if w.CloseWhen == nil {
		return nil
	}
	if w.closeWhen, err = parseFilter(w.CloseWhen); err != nil {
		return wrong("close_when", "%v", err)
	}
	if len(w.closeWhen) > 0 && w.Key == "" {
		return wrong("close_when", `needs a key, such as key = "{id}", by which a delivery finds the event that it closes`)
	}
	return nil
}

// parseFilter reads a table of paths and values. A path that is not in quotes reaches it as tables within tables.
func parseFilter(setting any) (filter, error) {
	table, isTable := setting.(map[string]any)
	if !isTable && setting != nil {
		return nil, errors.New(`must be a table of fields and their values, such as { status = "firing" }`)
	}
	f := filter{}
	for path, value := range table {
		if _, nested := value.(map[string]any); nested {
			below, err := parseFilter(value)
			if err != nil {
				return nil, err
			}
			for rest, allowed := range below {
				f[path+"."+rest] = allowed
			}
			continue
		}
		values, isList := value.([]any)
		if !isList {
			values = []any{value}
		}
		if len(values) == 0 {
			return nil, fmt.Errorf("gives no value for %s, so nothing could match; list one", path)
		}
		for _, each := range values {
			f[path] = append(f[path], fmt.Sprint(each))
		}
	}
	return f, nil
}

func (w Webhook) maxTasks() int {
	if w.MaxTasks == nil {
		return defaultMaxTasks
	}
	return *w.MaxTasks
}

// noun is what people call one of its events.
func (w Webhook) noun() string {
	if kinds[w.Kind].alerts {
		return "alert"
	}
	return "event"
}

// source names its deliveries where cards and marks say what foreign text was read.
func (w Webhook) source() string {
	if kinds[w.Kind].alerts {
		return "the alert"
	}
	return "the webhook " + w.name
}

// Agents, people and channels come and go without countersign.toml, so their names are checked when they are used.

func (w Webhook) assignees(names taskboard.Names, defaultAgent string) ([]string, error) {
	if w.Agent == "" && defaultAgent == "" {
		return nil, errors.New("the webhook names no agent, and there is no default_agent")
	}
	return names.Assignees(cmp.Or(w.Agent, defaultAgent))
}

// address returns where its tasks report. It is zero, which means the operators, beside an error.
func (w Webhook) address(names taskboard.Names) (relay.Address, error) {
	if w.ReportTo == "" {
		return relay.Address{}, nil
	}
	to, err := names.Address(w.ReportTo)
	if err != nil {
		return relay.Address{}, err
	}
	return to, nil
}

// wrongName returns the trouble with its agent or its address, or nil.
func (w Webhook) wrongName(names taskboard.Names, defaultAgent string) *trouble {
	if _, err := w.assignees(names, defaultAgent); err != nil && w.call == nil {
		return &trouble{
			Code: settingsCode, Cause: "No agent can take its work: " + err.Error() + ".",
			Remedy: "Correct webhooks." + w.name + ".agent. Until then, its tasks go to people.",
		}
	}
	if _, err := w.address(names); err != nil {
		return &trouble{
			Code: settingsCode, Cause: "Its reports cannot reach their address: " + err.Error() + ".",
			Remedy: "Correct webhooks." + w.name + ".report_to. Until then, they go where notices go.",
		}
	}
	return nil
}
