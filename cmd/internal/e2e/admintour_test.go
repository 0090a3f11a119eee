package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

var screenshots = flag.String("screenshots", "", "write a picture of each admin page to this folder")

// A turn is what the model answers to a message that holds a text.
type turn struct {
	to, text, tool string
	args           map[string]any
}

func (in *instance) scriptTurns(turns ...turn) {
	in.model.Respond(func(r modeltest.Request) modeltest.Response {
		response := modeltest.Response{Usage: &model.Usage{Prompt: 5200, Cached: 4100, Completion: 140, CostNano: 6_500_000, CostKnown: true}}
		for _, each := range turns {
			if strings.Contains(r.Last().Content, each.to) {
				if response.Text = each.text; each.tool != "" {
					response.Calls = []model.Call{modeltest.Call(each.tool, each.args)}
				}
				break
			}
		}
		return response
	})
}

func (in *instance) decideWhenStaged(id string, verdict ...string) {
	in.t.Helper()
	waitFor(in.t, id, func() bool { return in.launch("approvals", "show", id).exitCode() == 0 })
	in.settle()
	if len(verdict) > 0 {
		in.cli(append([]string{"approvals", verdict[0], id}, verdict[1:]...)...)
		in.settle()
	}
}

// startBusyDay returns an instance that has a day's work behind it, and some still open.
func startBusyDay(t *testing.T) *instance {
	type args = map[string]any
	runbook := func(name, script string, lines ...string) option {
		return withConfig("runbooks."+name, append(lines, fmt.Sprintf("command = ['sh', '-c', %q]", script))...)
	}
	programs := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(programs, "systemctl"), []byte("#!/bin/sh\necho restarted $2\n"), 0o700))
	in := newInstance(t,
		runbook("logs", "echo '"+poolIsFull+"'", "read_only = true", set("description", "Show the latest logs")),
		runbook("queue_status", "echo 12 orders wait", set("description", "Show the order queue")),
		runbook("vacuum", "echo lock not available; exit 1", set("description", "Vacuum the orders table")),
		withConfig("runbooks.restart", `command = ["systemctl", "restart", "{service}"]`, `params.service = { one_of = ["nginx", "db"] }`, set("description", "Restart a service"),
			set("env.PATH", programs)),
		withConfig("groups.db", `members = ["carol"]`),
		withAgent("ops", set("description", "Keeps the shop running"),
			`tools = ["files", "memory", "tasks", "shell", "runbook:logs", "runbook:queue_status", "runbook:vacuum", "runbook:restart"]`),
		withAgent("research", set("description", "Reads up on things, and writes summaries"), "[policy]", set("file_write", "approve")),
		withWebhook("alertmanager", set("instruction", "Find the cause, propose a fix, and report.")))
	// In this zone it is about noon, so that all of it happens on one day.
	in.env = append(in.env, fmt.Sprintf("TZ=Etc/GMT%+d", time.Now().UTC().Hour()-12))
	in.writeFile("agents/ops/Soul.md", "You are on call for the shop. Look first, change little, and say what you did.\n")
	in.writeFile("agents/ops/skills/rollback/SKILL.md", "---\nname: rollback\ndescription: Roll a release back, and check the error rate afterwards\n---\nFind the last good tag.\n")
	in.writeFile("agents/research/workspace/upgrade.md", "# PostgreSQL 18\n\nRead the release notes.\n")
	in.setSecret("grafana", "made-up-4f9c2b7e1d8a")
	in.scriptTurns(
		turn{to: "restarted db", text: theReport + " Errors are back at 0.1%."},
		turn{to: "Staged as"},
		turn{to: "was rejected", text: "Understood. I will leave nginx alone until the sale is over."},
		turn{to: "lock not available", text: "The vacuum failed, as the table is locked. Nothing has changed."},
		turn{to: "12 orders wait", text: "12 orders wait, which is normal for this hour."},
		turn{to: poolIsFull, text: theReason, tool: "runbook_restart", args: args{"service": "db"}},
		turn{to: "What was delivered", tool: "runbook_logs"},
		turn{to: "order queue", tool: "runbook_queue_status"},
		turn{to: "Vacuum", text: "The table has 40% dead rows.", tool: "runbook_vacuum"},
		turn{to: "certificate", text: "nginx reads its certificate only when it starts.", tool: "runbook_restart", args: args{"service": "nginx"}},
		turn{to: "greeting", tool: "script_propose", args: args{"name": "disk-usage", "content": "du -sh /var/log/* | sort -h | tail"}},
		turn{to: "script_propose call", text: "The script is ready."},
		turn{to: "from the agent ops", text: "Yes. Version 18 keeps the planner's statistics through an upgrade."},
		turn{to: "keeps the planner", text: "research says that it is safe: the statistics survive the upgrade."},
		turn{to: "safe to upgrade", tool: "ask_agent", args: args{"agent": "research", "question": "Does pg_upgrade to 18 keep statistics?"}},
		turn{to: "checklist", text: "I added the three steps that the release notes ask for.", tool: "file_write",
			args: args{"path": "upgrade.md", "content": "# PostgreSQL 18\n\n1. Take a backup.\n2. Run pg_upgrade --check.\n3. Reindex the search tables.\n"}},
		turn{to: "old logs", tool: "ask_human", args: args{"question": "Which logs may I delete?", "options": []string{"Older than 30 days", "Older than a year"}}},
	)
	in.start()
	room := in.carol.inRocketchat(in.rc.Room())
	in.deliver(strings.Replace(fmt.Sprintf(anAlert, "firing"), "2026-01-05T03:02:00Z", time.Now().UTC().Format(time.RFC3339), 1))
	phone := in.alice.telegram()
	card := phone.waitForCard()
	in.settle()
	phone.press(card, "Approve")
	in.waitForTask("t1", "done")
	for i, step := range []struct {
		task    string
		verdict []string
	}{
		{"How long is the order queue?", []string{"approve", "--as", "bob"}},
		{"Is the order queue shorter now?", []string{"approve", "--as", "alice"}},
		{"Vacuum the orders table", []string{"approve", "--as", "alice"}},
		{"Load the new certificate", []string{"reject", "--as", "bob", "--reason", "Not during the sale. Try again after 22:00."}},
		{"Keep a script, as a greeting for full disks", []string{"approve", "--as", "alice"}},
	} {
		room.say("!delegate ops " + step.task)
		in.decideWhenStaged(fmt.Sprint("p", i+2), step.verdict...)
	}
	in.bob.telegram().say("Is it safe to upgrade the database to 18?")
	in.bob.telegram().waitForText("statistics survive")
	in.cli("task", "add", "ops", "Free some space by deleting old logs", "--as", "alice")
	in.cli("task", "add", "ops", "Check the backups, and report what is missing", "--schedule", "0 7 * * 1-5", "--as", "alice")
	room.say("!delegate ops Load the new certificate now")
	in.decideWhenStaged("p7")
	in.cli("task", "add", "research", "Write the upgrade checklist", "--as", "bob")
	in.decideWhenStaged("p8")
	in.cli("memory", "set", "ops", "sale", "The winter sale ends on 6 January. No restarts between 18:00 and 22:00 until then.")
	in.cli("memory", "set", "ops", "db-pool", "The pool of db has 100 connections. It fills up when the report job overlaps with the backup.")
	in.cli("agent", "add", "scribe", "--profile", "researcher")
	waitFor(t, "the draft", func() bool { return in.visitor().get("/agents/scribe").status == http.StatusOK })
	return in
}

// everyPage has a path for each kind of page, and something that it shows of [startBusyDay].
var everyPage = []struct{ name, path, shows string }{
	{"now", "/", "2 decisions waiting"},
	{"tasks", "/tasks", "Check the backups"},
	{"task", "/tasks/t1", theReport},
	{"agents", "/agents", "Keeps the shop running"},
	{"agent", "/agents/ops", "read_only = true"},
	{"draft", "/agents/scribe", "Propose its activation"},
	{"memory", "/agents/ops/memory", "winter sale"},
	{"skills", "/agents/ops/skills", "Roll a release back"},
	{"scripts", "/agents/ops/scripts", "disk-usage"},
	{"marks", "/agents/ops/marks", "the alert"},
	{"files", "/agents/ops/files", "on call for the shop"},
	{"history", "/history", "DBErrors"},
	{"today", "/history?agent=ops&day=today", "alice approved 4"},
	{"job", "/jobs/p1", "alice approved it on telegram"},
	{"chat", "/jobs/p5", "Not during the sale"},
	{"proposal", "/proposals/p4", "Approved by alice via cli; it failed"},
	{"run", "/runs/r1", poolIsFull},
	{"output", "/output/p4", "lock not available"},
	{"between", "/history/between-agents", "keep statistics"},
	{"audit", "/history/audit?job=t1", "cost $0.0195"},
	{"system", "/system", "run restart service=nginx|db"},
	{"secrets", "/system/secrets", "grafana"},
	{"guard", "/system/guard", "the alert"},
	{"doctor", "/system/doctor", "The chain holds"},
}

// faultsOfPage lists what would keep someone with a narrow window, a keyboard or a screen reader from using the page.
const faultsOfPage = `(() => {
	const faults = [], ids = [...document.querySelectorAll("[id]")].map(e => e.id);
	if (document.documentElement.scrollWidth > document.documentElement.clientWidth) faults.push("it scrolls sideways");
	if (new Set(ids).size < ids.length) faults.push("an id is used twice: " + ids.filter((id, i) => ids.indexOf(id) < i));
	if (document.querySelectorAll("h1").length !== 1) faults.push("it has not one h1");
	for (const e of document.querySelectorAll("a, button:not([hidden]), summary, select, textarea, input:not([type=hidden])")) {
		if (!(e.ariaLabel || e.labels?.length || e.textContent.trim()) || e.tabIndex < 0) faults.push("no name or no focus: " + e.outerHTML);
	}
	for (const form of document.querySelectorAll("form[method=post]")) {
		if (form.querySelector("[name=form]")?.value !== form.getAttribute("id")) faults.push("a form without its id: " + form.outerHTML);
		if (form.autocomplete !== "off") faults.push("a form that the Back button can fill with another's text: " + form.outerHTML);
	}
	return faults;
})()`

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}

func TestEveryPageWorksOnADesktopAndAPhone(t *testing.T) {
	in := startBusyDay(t)
	b := in.signedInTab(startChromium(t))
	backgrounds := map[string]bool{}
	for _, page := range everyPage {
		require.Equal(t, http.StatusOK, b.open(page.path), page.path)
		b.waitForText("main", page.shows)
		assert.Equal(t, 5, b.count("header nav a"), "sections")
		assert.Equal(t, 1, b.count("header nav [aria-current]"), page.path)
		assert.NotRegexp(t, `nano|<nil>|%!`, b.text("main"), page.path)
		for _, screen := range []struct {
			width  int64
			scheme string
		}{{1280, "light"}, {360, "dark"}} {
			inTab(b, chromedp.EmulateViewport(screen.width, 800))
			b.prefer(screen.scheme)
			assert.Empty(t, inTab(b, chromedp.Evaluate[[]string](faultsOfPage)), "%s at %d pixels", page.path, screen.width)
			backgrounds[inTab(b, chromedp.Evaluate[string](`getComputedStyle(document.body).backgroundColor`))] = true
			if *screenshots != "" {
				name := filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", page.name, screen.width))
				require.NoError(t, os.WriteFile(name, inTab(b, chromedp.FullScreenshot(100)), 0o600))
			}
		}
	}
	assert.Len(t, backgrounds, 2, "a light and a dark one")

	// What did ops do today, what did it cost, and who approved it?
	inTab(b, chromedp.EmulateViewport(1280, 900))
	b.open("/")
	b.follow(`#today [href*="agent=ops"]`)
	spent := cliJSON[struct {
		Agents []struct {
			Nano int64 `json:"spent_nano_usd"`
		}
	}](in, "budget").Agents[0].Nano
	assert.Regexp(t, fmt.Sprintf(`(?s)^ops, on .*Jobs\s+9\s+Cost\s+\$%.2f\s+Cards\s+7\s+Who decided\s+alice approved 4\s+bob approved 1 and rejected 1$`, float64(spent)/1e9), b.text("#totals"))
	assert.Regexp(t, `(?s)DBErrors.*the webhook alertmanager → ops.*Restart a service: db · approved by alice\s+`+theReport, b.text("#jobs > :last-child"))
	assert.Contains(t, in.cli("history", "list", "--agent", "ops", "--day", "today"), "7 cards; alice approved 4; bob approved 1 and rejected 1.")

	b.typeInto("[name=search]", "pool restarted")
	b.follow("#filter button")
	require.Equal(t, 1, b.count("#jobs > li"))
	b.follow("#jobs a")
	story := []string{
		"The webhook alertmanager gave ops a task", "ops looked", "ops said", "ops asked alice, bob for approval", "ops ended its turn",
		"alice approved it on telegram", "It ran", "ops reported", "Task t1 is done",
	}
	assert.Regexp(t, `(?s)^`+strings.Join(story, `\n.*`), b.text("#story b"))
	assert.Regexp(t, `(?s)`+strings.Join(story, `.*`), in.cli("history", "show", "r2"))
	b.follow("#rows a")
	assert.Regexp(t, `person:alice\s+telegram\s+proposal.approved\s+p1`, b.text("tbody"))
}
