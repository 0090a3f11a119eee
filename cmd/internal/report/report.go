// Package report writes the diagnostic bundle: one plain text, for the operator to read
// and pass on.
//
// It does not count on the scrubber, which knows little while the vault is locked. Of the
// settings and the audit it shows only what is known to be neither secret nor conversation.
package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"countersign/channel/markup"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	troubleWindow = 14 * 24 * time.Hour
	// rowsPerAction keeps one sort of trouble from crowding out the rest.
	rowsPerAction = 10
	longestLine   = 1000
)

// troubles are the audit's actions that tell of trouble, each with the details that may be
// shown. Causes are not among them where they can quote a message or a tool's result.
var troubles = map[string][]string{
	"service.started": {"version"}, "service.stopped": nil, "service.panicked": {"where"}, "storage.recovered": {"cause", "since"},
	"config.refused": nil, "task.file_refused": nil, "skill.refused": nil, "event.failed": nil, "conversation.failed": nil,
	"run.failed": {"model_calls", "tool_calls"}, "run.limited": {"model_calls", "tool_calls"}, "task.failed": nil, "task.skipped": nil, "task.paused": nil,
	"call.failed": {"tool"}, "call.unknown": {"tool"}, "proposal.failed": {"tool"}, "proposal.unknown": {"tool"},
	"delivery.failed": nil, "delivery.unknown": nil, "channel.degraded": {"code"}, "channel.blocked": {"code"}, "channel.recovered": nil,
	"channel.warned": {"code"}, "model.fallback": nil, "model.refused": nil, "mcp.failed": nil, "budget.waiting": nil, "agent.quarantined": nil, "backup.failed": nil,
	"backup.overdue": nil, "retention.failed": nil, "retention.held": nil, "service.recovered": nil, "clock.jumped": nil,
}

// A Source is what a report is made of.
type Source struct {
	Version, Home string
	Secrets       *scrub.Scrubber
	Results       []health.Result
	// DB is nil if it cannot be opened. Host is nil if the settings in force are unknown, and NoHost then says why.
	DB      *store.DB
	Host    *module.Host
	NoHost  error
	Running bool
}

// Text returns the report. A part that cannot be read is replaced by the reason.
func (s Source) Text() string {
	var out strings.Builder
	// What is left out of the settings must not come back in an error that quotes it.
	hidden := scrub.New()
	settings := readSettings(s.Home, hidden)
	section := func(title string, lines ...string) {
		out.WriteString("\n## " + title + "\n\n")
		for _, line := range lines {
			out.WriteString(text.Line(markup.Visible(hidden.Scrub(s.Secrets.Scrub(line))), longestLine) + "\n")
		}
	}
	out.WriteString("# Countersign report\n\nRead this before you pass it on. It leaves out credentials and conversations,\nbut names people, agents, hosts and paths.\n")
	section("Version", fmt.Sprintf("countersign %s, %s, %s/%s", s.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH),
		"Written "+time.Now().UTC().Format(time.RFC3339))
	section("Doctor", s.doctor()...)
	section("Status", s.status()...)
	section("Settings", settings...)
	section("Trouble in the last "+text.Duration(troubleWindow), s.trouble()...)
	return out.String()
}

func (s Source) doctor() (lines []string) {
	for _, r := range s.Results {
		if strings.HasPrefix(r.Check, "action:") {
			r.Detail = "It is stuck, or its outcome is unknown." // doctor quotes the call
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s", r.Status, r.Check, r.Detail))
		if r.Remedy != "" {
			lines = append(lines, "→ "+r.Remedy)
		}
	}
	return lines
}

func (s Source) status() []string {
	if s.Host == nil {
		return []string{"It cannot be read: " + s.NoHost.Error()}
	}
	status, err := s.Host.Control.Status(s.DB, s.Running)
	modules, modulesErr := s.Host.Statuses(s.DB, true) // as the service last recorded them
	if err := cmp.Or(err, modulesErr); err != nil {
		return []string{"It cannot be read: " + err.Error()}
	}
	d := status.Deliveries
	lines := []string{
		fmt.Sprintf("running: %t; %d approvals pending; %d tasks open", status.Running, status.PendingApprovals, status.OpenTasks),
		fmt.Sprintf("deliveries: %d pending, %d failed, %d unknown", d.Pending, d.Failed, d.Unknown),
	}
	for _, h := range status.Channels {
		lines = append(lines, fmt.Sprintf("channel %s: %s %s %s", h.Name, h.State, h.Code, h.Cause))
	}
	for _, a := range status.Agents {
		lines = append(lines, fmt.Sprintf("agent %s: %s, %s under way", a.ID, a.State, text.Count(a.Runs, "run")))
	}
	for _, m := range modules {
		for _, part := range m.Parts {
			lines = append(lines, fmt.Sprintf("%s %s: %s", m.Noun, part.Name, part.State))
		}
	}
	return lines
}

func (s Source) trouble() (lines []string) {
	if s.DB == nil {
		return []string{"There is no database to read it from."}
	}
	var rows []audit.Entry
	var failure error
	for action := range troubles {
		found, _, err := audit.Search(s.DB, audit.Filter{Action: action}, rowsPerAction)
		rows, failure = append(rows, found...), cmp.Or(failure, err)
	}
	if failure != nil {
		lines = append(lines, "Not all of it can be read: "+failure.Error())
	}
	slices.SortFunc(rows, func(a, b audit.Entry) int { return cmp.Compare(a.ID, b.ID) })
	for _, e := range rows {
		if time.Since(e.At) > troubleWindow {
			continue
		}
		line := fmt.Sprintf("%s %s %s by %s", e.At.Format(time.RFC3339), e.Action, e.Subject, e.Name)
		var detail map[string]any
		_ = json.Unmarshal(e.Detail, &detail) // the row is listed even without its details
		for _, key := range troubles[e.Action] {
			if value, has := detail[key]; has {
				line += fmt.Sprintf(", %s: %v", key, value)
			}
		}
		lines = append(lines, line)
	}
	return lines
}

const (
	maxFileBytes = 1 << 20
	maxAgents    = 200
	leftOut      = "(left out)"
)

var (
	// plainKeys hold names, and never a credential.
	plainKeys = strings.Fields("timezone default_agent name model summary_model fallback fallbacks kind role listen channels tools provider")
	// plainValue is a duration, a time of day or a policy.
	plainValue = regexp.MustCompile(`^(?:(?:\d{1,4}[smhd])+|\d\d:\d\d|auto|approve|approve:2|deny|off)$`)
	// tokenLike is a word that may be a credential in the wrong place.
	tokenLike = regexp.MustCompile(`[A-Za-z0-9]{20}|[0-9]{9}`)
	// privatePath matches the keys whose values may be secret, whatever their type.
	privatePath = regexp.MustCompile(`(?i)^people\.|\.(?:env|headers)\.|(?:token|key|secret|password|passphrase|pin|id)$`)
	reference   = regexp.MustCompile(`^\s*(?i:env|file|secret):`)
)

// readSettings lists the settings in a home's files. Each value that it leaves out is added to hidden.
func readSettings(home string, hidden *scrub.Scrubber) (lines []string) {
	names := []string{"countersign.toml"}
	agents, _ := os.ReadDir(filepath.Join(home, "agents")) // doctor tells of a folder that cannot be read
	for _, entry := range agents[:min(len(agents), maxAgents)] {
		names = append(names, filepath.Join("agents", entry.Name(), "agent.toml"))
	}
	for _, name := range names {
		var table map[string]any
		text, err := text.ReadFile(filepath.Join(home, name), maxFileBytes)
		if err != nil || toml.Unmarshal([]byte(text), &table) != nil {
			lines = append(lines, "# "+name+" is missing, unreadable or not TOML")
			continue
		}
		lines = append(append(lines, "# "+name), flatten("", table, hidden)...)
	}
	return lines
}

func flatten(path string, value any, hidden *scrub.Scrubber) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			shown := key
			if tokenLike.MatchString(key) {
				hidden.Add(key)
				shown = leftOut
			}
			lines = append(lines, flatten(strings.TrimPrefix(path+"."+shown, "."), value[key], hidden)...)
		}
		return lines
	case []any:
		for _, item := range value {
			lines = append(lines, flatten(path, item, hidden)...)
		}
		return lines
	case string:
		return []string{path + " = " + showText(path, value, hidden)}
	}
	if privatePath.MatchString(path) || strings.HasSuffix(path, ".command") {
		value = leftOut
	}
	return []string{fmt.Sprint(path, " = ", value)}
}

func showText(path, text string, hidden *scrub.Scrubber) string {
	key := path[strings.LastIndexByte(path, '.')+1:]
	if scheme := reference.FindString(text); scheme != "" {
		return scheme + leftOut
	}
	if key == "role" || !privatePath.MatchString(path) {
		if u, err := url.Parse(text); err == nil && u.Host != "" && strings.HasSuffix(key, "url") {
			// Any other part of an address can be the credential.
			if origin := u.Scheme + "://" + u.Host; origin != strings.TrimSuffix(text, "/") {
				password, _ := u.User.Password()
				hidden.Add(text, u.Path, u.RawQuery, u.User.Username(), password)
				return origin + "/" + leftOut
			}
			return text
		}
		if plainValue.MatchString(text) || slices.Contains(plainKeys, key) && !tokenLike.MatchString(text) {
			return strconv.Quote(text)
		}
	}
	hidden.Add(text)
	return leftOut
}
