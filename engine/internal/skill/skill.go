// Package skill reads and keeps skills: folders with a SKILL.md in the Agent Skills format.
//
// The files are the truth, and a file that is there is active. So what an agent proposes
// is written only once a person has approved it.
package skill

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// MaxBytes leaves room for notes and framing below the cap on a tool's result.
	MaxBytes = 28 << 10
	// The format sets these two.
	maxNameLength      = 64
	longestDescription = 1024
)

var (
	validName   = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)
	frontMatter = regexp.MustCompile(`(?s)\A(\s*---[ \t]*\n.*?)(?m:^---[ \t]*$)(.*)`)
	// plainProse is free text that is not quoted. Other programs take it as it stands, where
	// YAML would refuse a colon or a leading bracket, and cut at a #.
	plainProse = regexp.MustCompile(`(?mi)^(description|when_to_use|argument-hint|compatibility):(?:[ \t]*\n)?[ \t]+([^\s"'|>].*(?:\n\s*[ \t]\S.*)*)`)
	// strayLimits would pass for a further line of such text, and so limit nothing.
	strayLimits = regexp.MustCompile(`(?i)\n[ \t]+` + limitsKey + `:`)
)

// A Skill is one folder.
type Skill struct {
	// Agent owns it. Empty means that it is shared by all.
	Agent       string `json:"agent"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Limits      Limits `json:"policy"`
	// Problem, if set, is why it cannot be used.
	Problem string `json:"problem,omitempty"`
	Dir     string `json:"path"`
	// Text is the whole file, and Body what follows its front matter.
	Text string `json:"text"`
	Body string `json:"-"`
}

// CheckName refuses a name that the format does not allow.
func CheckName(name string) error {
	if len(name) > maxNameLength || !validName.MatchString(name) {
		return refusal.Errorf("%q cannot name a skill; use up to %d lower-case letters and digits, with single hyphens between them", text.Line(name, 80), maxNameLength)
	}
	return nil
}

// Parse reads the SKILL.md of the skill with that name.
func Parse(name, content string) (Skill, error) {
	s := Skill{Name: name, Text: content, Limits: Limits{}}
	parts := frontMatter.FindStringSubmatch(content)
	switch err := CheckName(name); {
	case err != nil:
		return s, err
	case len(content) > MaxBytes:
		return s, fmt.Errorf("it is over %d KiB; shorten it", MaxBytes>>10)
	case parts == nil:
		return s, errors.New("it has no front matter; start it with a line ---, then name: and description:, then --- again")
	}
	for _, prose := range plainProse.FindAllStringSubmatch(parts[1], -1) {
		if strayLimits.MatchString(prose[0]) {
			return s, fmt.Errorf("its %s is indented below %s, where it sets nothing; start it at the margin, or below metadata", limitsKey, prose[1])
		}
	}
	var keys map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(quoteProse(parts[1])), &keys); err != nil {
		return s, fmt.Errorf("its front matter is not valid: %s", text.Line(err.Error(), 300))
	}
	var named string
	seen := map[string]bool{}
	for _, written := range slices.Sorted(maps.Keys(keys)) {
		key, value := strings.ToLower(written), keys[written].Value
		switch {
		case seen[key]:
			return s, fmt.Errorf("its %s is given twice, in different letter case; keep one", key)
		case key == "name":
			named, seen[key] = value, true
		case key == "description":
			s.Description, seen[key] = strings.Join(strings.Fields(value), " "), true
		}
	}
	s.Body = strings.TrimSpace(parts[2])
	switch {
	case cmp.Or(named, name) != name:
		return s, fmt.Errorf("its name is %q and its folder's is %q; make them the same", text.Line(named, 80), name)
	case s.Description == "" || utf8.RuneCountInString(s.Description) > longestDescription:
		return s, fmt.Errorf("it needs a description of up to %d characters, which says when to use it", longestDescription)
	case s.Body == "":
		return s, errors.New("it has no instructions; write them below the front matter")
	}
	return s, s.Limits.read(keys, true)
}

func quoteProse(front string) string {
	return plainProse.ReplaceAllStringFunc(front, func(entry string) string {
		parts := plainProse.FindStringSubmatch(entry)
		return parts[1] + ": '" + strings.ReplaceAll(parts[2], "'", "''") + "'"
	})
}

// A Submission is what an agent proposes.
type Submission struct {
	Name, Description string
	Steps, Rules      []string
	Result            []string
	Policy            Limits
}

// Skill writes the submission as a SKILL.md, and returns the skill that is read from that.
func (s Submission) Skill() (Skill, error) {
	front := struct {
		Name        string            `yaml:"name"`
		Description yaml.Node         `yaml:"description"`
		Metadata    map[string]string `yaml:"metadata,omitempty"`
	}{Name: s.Name, Description: yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: s.Description}}
	if len(s.Policy) > 0 {
		front.Metadata = map[string]string{limitsKey: s.Policy.String()}
	}
	encoded, err := yaml.Marshal(front)
	if err != nil {
		return Skill{}, err
	}
	return Parse(s.Name, "---\n"+string(encoded)+"---\n"+
		section("Steps", s.Steps, true)+section("Decision rules", s.Rules, false)+section("Requirements on the result", s.Result, false))
}

func section(title string, items []string, numbered bool) string {
	if len(items) == 0 {
		return ""
	}
	var content strings.Builder
	content.WriteString("\n## " + title + "\n\n")
	for i, item := range items {
		bullet := "- "
		if numbered {
			bullet = fmt.Sprint(i+1, ". ")
		}
		content.WriteString(bullet + strings.ReplaceAll(strings.TrimSpace(item), "\n", "\n"+strings.Repeat(" ", len(bullet))) + "\n")
	}
	return content.String()
}

// LearntIn returns the run whose result a person accepted. For a task that has not passed
// its acceptance, it returns a [refusal.Error].
func LearntIn(q store.Querier, t taskboard.Task) (journal.Run, error) {
	runs, err := journal.LatestRuns(q, t.ID, 1)
	switch {
	case err != nil:
		return journal.Run{}, err
	case t.Acceptance == "":
		err = refusal.Errorf("task %s has no acceptance, and a skill comes only from a task that has passed one", t.ID)
	case t.Status != taskboard.Done || t.Scheduled && t.Result == "": // a run with nothing to report is not reviewed
		err = refusal.Errorf("task %s has not been accepted, and a skill comes only from one that has", t.ID)
	case len(runs) == 0:
		err = refusal.Errorf("task %s was not done by a single agent, so there is no run to learn from", t.ID)
	}
	if err != nil {
		return journal.Run{}, err
	}
	return runs[0], nil
}

const (
	// maxFiles bounds the walk through a folder, and mostListed what the model is told of it.
	maxFiles   = 2000
	mostListed = 50
	// maxFileBytes is for the further files, which the model reads in parts.
	maxFileBytes = 1 << 20
)

// Files returns the paths of the folder's other files, without links and hidden ones.
func (s Skill) Files() []string {
	var paths []string
	_ = fs.WalkDir(os.DirFS(s.Dir), ".", func(path string, entry fs.DirEntry, err error) error { // what cannot be listed cannot be read either
		switch {
		case err != nil || len(paths) == maxFiles:
			return fs.SkipAll
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.Type().IsRegular() && path != fileName && !strings.HasPrefix(entry.Name(), "."):
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// FileList names [Skill.Files] for the model. Markdown comes first, as fonts or schemas
// would otherwise crowd out the references.
func (s Skill) FileList() string {
	var markdown, others []string
	for _, path := range s.Files() {
		if strings.HasSuffix(strings.ToLower(path), ".md") {
			markdown = append(markdown, path)
		} else {
			others = append(others, path)
		}
	}
	paths := slices.Concat(markdown, others)
	if more := len(paths) - mostListed; more > 0 {
		paths = append(paths[:mostListed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(paths, ", ")
}

// File returns the text of one of [Skill.Files].
func (s Skill) File(path string) (string, error) {
	path = strings.TrimPrefix(path, "./")
	if files := s.Files(); !slices.Contains(files, path) {
		return "", fmt.Errorf("the skill %s has no file %q; %s", s.Name, text.Line(path, 200), text.Suggest(path, files))
	}
	file, err := os.OpenInRoot(s.Dir, path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err == nil && len(data) > maxFileBytes {
		err = fmt.Errorf("%s is over %d MiB, which is the limit; the operator can split it", path, maxFileBytes>>20)
	}
	if err != nil {
		return "", err
	}
	return text.FromFile(data)
}
