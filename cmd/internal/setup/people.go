package setup

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/cmd/internal/config"
	"countersign/store/scrub"
	"countersign/store/text"
)

const maxTaskFileBytes = 1 << 20

// Find returns the person of that lower-case name.
func Find(all []people.Person, name string) (people.Person, bool) {
	if i := slices.IndexFunc(all, func(p people.Person) bool { return p.Name == name }); i >= 0 {
		return all[i], true
	}
	return people.Person{}, false
}

func isApprover(p people.Person) bool { return p.Role == people.Approver }

// taken reports whether the channel has only one account, and a person owns it already.
func taken(c *config.Config, ch config.Channel) bool {
	return ch.Kind.Setup != nil && ch.Kind.Setup.Account != "" &&
		slices.ContainsFunc(c.People, func(p people.Person) bool { return p.Accounts[ch.Name] != "" })
}

// Pairable returns the channels on which a code could give the person an account.
func Pairable(c *config.Config, name string) []config.Channel {
	person, _ := Find(c.People, name)
	return slices.DeleteFunc(slices.Clone(c.Channels), func(ch config.Channel) bool { return person.Accounts[ch.Name] != "" || taken(c, ch) })
}

// Admit lists the person, or changes their role. With no role, a new person is an approver
// only if they are the first. It returns a sentence if it has changed anything.
func Admit(editor *config.Editor, name string, role people.Role) (string, error) {
	c, err := editor.Config()
	if err != nil {
		return "", err
	}
	person, listed := Find(c.People, name)
	if listed && (role == "" || role == person.Role) {
		return "", nil
	}
	if err := people.CheckName(name); err != nil {
		return "", err
	}
	if role == "" {
		if near := text.Nearest(name, c.Names().People); near != "" {
			return "", fmt.Errorf("there is no person %q; did you mean %q? To add someone new, give --role member or --role approver", name, near)
		}
		if role = people.Approver; slices.ContainsFunc(c.People, isApprover) {
			role = people.Member
		}
	}
	done := fmt.Sprintf("Added %s to countersign.toml as %s.", name, role)
	if listed {
		done = fmt.Sprintf("Changed the role of %s from %s to %s.", name, person.Role, role)
	}
	return done, editor.Set([]string{"people", name}, "role", string(role))
}

// Dismiss removes the person, also from their groups, or only their account on one channel. A person whom other settings
// or task files name stays as a member without accounts, and namedBy says where they are named.
func Dismiss(editor *config.Editor, name, onChannel string) (namedBy []string, err error) {
	c, err := editor.Config()
	if err != nil {
		return nil, err
	}
	person, listed := Find(c.People, name)
	if !listed {
		return nil, nil
	}
	accounts, role := []string{onChannel}, person.Role
	if onChannel == "" {
		for _, group := range person.Groups {
			others := slices.DeleteFunc(slices.Clone(c.Groups[group].Members), func(member string) bool { return member == name })
			// A list that cannot be edited still names them, which namedBy then says.
			_ = editor.Set([]string{"groups", group}, "members", others)
		}
		without := *editor
		if err := without.Remove("people", name); err != nil {
			return nil, err
		}
		namedBy = tasksNaming(c.Home, name)
		if _, invalid := without.Config(); invalid != nil {
			namedBy = append(namedBy, settingsIn(invalid)...)
		}
		if len(namedBy) == 0 {
			*editor = without
			return nil, nil
		}
		accounts, role = slices.Collect(maps.Keys(person.Accounts)), people.Member
	}
	for _, account := range accounts {
		if err := editor.Remove("people", name, account); err != nil {
			return nil, err
		}
	}
	// A table that is written as dotted keys disappears with its last key, so the role may need writing again.
	if after, err := editor.Config(); err == nil && role == person.Role && len(after.People) == len(c.People) {
		return namedBy, nil
	}
	return namedBy, editor.Set([]string{"people", name}, "role", string(role))
}

// lineNumber matches line numbers, which would mislead in an error about a text that was never saved.
var lineNumber = regexp.MustCompile(`(\.toml):\d+`)

// settingsIn returns the settings that an error blames, without its advice.
func settingsIn(invalid error) (blamed []string) {
	for line := range strings.Lines(lineNumber.ReplaceAllString(invalid.Error(), "$1")) {
		setting, _, _ := strings.Cut(strings.TrimSpace(line), ";")
		blamed = append(blamed, setting)
	}
	return blamed
}

func tasksNaming(home config.Home, name string) (files []string) {
	mention := regexp.MustCompile(`(?i)@` + regexp.QuoteMeta(name) + `(?:[\s"',\]]|$)`)
	entries, _ := os.ReadDir(home.Tasks()) // a home may have no tasks
	for _, entry := range entries {
		path := filepath.Join(home.Tasks(), entry.Name())
		text, _ := text.ReadFile(path, maxTaskFileBytes) // the service reports what it cannot read
		if frontMatter, _, _ := strings.Cut(text, "\n---"); filepath.Ext(path) == ".md" && mention.MatchString(frontMatter) {
			files = append(files, path)
		}
	}
	return files
}

// Link returns the address that sends the bot the code, or "" if the channel has none.
func Link(ctx context.Context, c *config.Config, ch config.Channel, code string, secrets *scrub.Scrubber) (string, error) {
	adapter, err := c.Connect(ch, idleEnv(ch.Name), secrets)
	inviter, can := adapter.(channel.Inviter)
	if err != nil || !can {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return inviter.InviteLink(ctx, code)
}
