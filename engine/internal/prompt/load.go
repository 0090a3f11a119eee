package prompt

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/skill"
	"countersign/engine/internal/toolbox"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	toolName = "load"
	// listBytes keeps the list of a large toolset below the cap on a result.
	listBytes = 28 << 10
)

var partOfFile = regexp.MustCompile(`^(.+)#([1-9]\d{0,5})$`)

// A Loader is the tool with which an agent loads what its index lists.
type Loader struct {
	DB *store.DB
	// Catalog returns what the named agent can load now.
	Catalog func(agent string) (Catalog, error)
}

type arguments struct{ Name string }

func (a arguments) name() string { return strings.TrimSpace(a.Name) }

// Set returns the set that every agent has.
func (l Loader) Set() toolbox.Set {
	return toolbox.Set{Set: tool.Set{Tools: []tool.Tool{{
		Name: toolName, Description: "Load a skill, toolset or tool.",
		Schema: toolbox.Schema(`"name":{"type":"string"}`, "name"),
		Effect: tool.Read, Consent: tool.Auto, Run: tool.WithArgs(l.load),
		Plan: tool.WithArgs(func(_ context.Context, _ tool.Call, args arguments) (tool.Plan, error) {
			return tool.Plan{Summary: "Load " + text.Line(args.Name, 200)}, nil
		}),
	}}}}
}

func (l Loader) load(ctx context.Context, call tool.Call, args arguments) (tool.Result, error) {
	name := args.name()
	catalog, err := l.Catalog(call.Agent)
	if err != nil {
		return tool.Result{}, err
	}
	if set, served := catalog.Box.Serving(catalog.Agent.Tools, name); served {
		if err := set.Connect(ctx); err != nil {
			return tool.Result{}, err
		}
		if catalog, err = l.Catalog(call.Agent); err != nil {
			return tool.Result{}, err
		}
	}
	var names []string
	for _, set := range catalog.Box.Sets(catalog.Agent.Tools) {
		if set.Name == name && name != "" {
			return tool.Result{Text: catalog.describe(set)}, l.record(ctx, call, name, nil)
		}
		if slices.ContainsFunc(set.Tools, func(t tool.Tool) bool { return t.Name == name }) {
			return tool.Result{Text: "Loaded. Call it."}, l.record(ctx, call, name, nil)
		}
		if set.Description != "" {
			names = append(names, set.Name)
		}
	}
	skillName, path, _ := strings.Cut(strings.TrimPrefix(name, skillPrefix), "/")
	if each, found := skill.Find(catalog.Skills, skillName); found {
		return l.loadSkill(ctx, call, each, path)
	}
	for _, each := range catalog.Skills {
		names = append(names, skillPrefix+each.Name)
	}
	return tool.Result{}, fmt.Errorf("there is nothing to load named %q; %s", text.Line(name, 80), text.Suggest(name, names))
}

func (c Catalog) describe(set toolbox.Set) string {
	var lines []string
	for _, t := range set.Tools {
		switch {
		case c.withholds(set, t.Name):
		case len(set.Tools) <= maxAtOnce:
			lines = append(lines, t.Name)
		default:
			lines = append(lines, line(t.Name, t.Description, listBytes/len(set.Tools)))
		}
	}
	switch {
	case lines == nil:
		return "It has no tools."
	case len(set.Tools) <= maxAtOnce:
		return "Loaded. You can now call " + strings.Join(lines, ", ") + "."
	}
	return fmt.Sprintf("It has %d tools. Load each that you need by its name.\n%s", len(lines), strings.Join(lines, "\n"))
}

func (l Loader) loadSkill(ctx context.Context, call tool.Call, s skill.Skill, path string) (result tool.Result, err error) {
	if s.Problem != "" {
		return result, fmt.Errorf("the skill %s cannot be used until the operator mends it: %s", s.Name, s.Problem)
	}
	// Asked after the file was read, as a writer marks a skill before it writes.
	source, err := skill.Source(l.DB, s)
	result.Source = skill.Relayed(source)
	if err != nil {
		return result, err
	}
	if err := l.record(ctx, call, skillPrefix+s.Name, &s); err != nil {
		return result, err
	}
	if path != "" {
		result.Text, err = filePart(s, path, call.Scrubber)
		return result, err
	}
	result.Text = s.Body
	if len(s.Limits) > 0 {
		result.Text += "\n\n[From now on this policy holds too: " + s.Limits.String() + "]"
	}
	if files := s.FileList(); files != "" {
		result.Text += "\n\n[To read one of its files, load " + skillPrefix + s.Name + "/PATH: " + files + "]"
	}
	return result, nil
}

// filePart returns the first part of a skill's file, or the one that a path such as
// api.md#2 names. Secrets are masked first, as a cut could leave half of one.
func filePart(s skill.Skill, path string, secrets *scrub.Scrubber) (string, error) {
	number := 1
	if match := partOfFile.FindStringSubmatch(path); match != nil {
		path = match[1]
		number, _ = strconv.Atoi(match[2]) // the pattern admits only numbers
	}
	content, err := s.File(path)
	if err != nil {
		return "", err
	}
	switch parts := split(secrets.Scrub(content), skill.MaxBytes); {
	case number > len(parts):
		return "", fmt.Errorf("%s has only %s", path, text.Count(len(parts), "part"))
	case number < len(parts):
		return fmt.Sprintf("%s\n[Part %d of %d. For more, load %s%s/%s#%d]", parts[number-1], number, len(parts), skillPrefix, s.Name, path, number+1), nil
	default:
		return parts[number-1], nil
	}
}

// split cuts text into parts of that many bytes at most, after a line where it can.
func split(content string, most int) (parts []string) {
	for len(content) > most {
		end := strings.LastIndexByte(content[:most], '\n') + 1
		if end < most/2 {
			for end = most; !utf8.RuneStart(content[end]); end-- {
			}
		}
		parts, content = append(parts, content[:end]), content[end:]
	}
	return append(parts, content)
}

// record records that the call's conversation has loaded something, which may be a skill.
func (l Loader) record(ctx context.Context, call tool.Call, name string, s *skill.Skill) error {
	return l.DB.Write(ctx, func(tx *store.Tx) error {
		run, err := journal.GetRun(tx, call.Run)
		if err != nil {
			return err
		}
		var limits skill.Limits
		if s != nil {
			// The skill may have been replaced since, and loading it again must not loosen it.
			earlier, err := SkillLimits(tx, run.Conversation)
			if err != nil {
				return err
			}
			limits = earlier[s.Name].With(s.Limits)
			err = audit.Append(tx, audit.Agent(run.Agent, "", run.ID), "skill.loaded", s.Name, audit.Detail{"owner": s.Agent, "policy": limits.String()})
			if err != nil {
				return err
			}
		}
		return tx.Exec(`INSERT OR REPLACE INTO loaded VALUES (?, ?, ?, ?)`, run.Conversation, name, run.Number, store.JSON(limits))
	})
}
