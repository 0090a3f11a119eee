package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"countersign/engine/instance"
	"countersign/engine/internal/proxy"
	"countersign/engine/modules/shell/shellscan"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/text"
	"countersign/store/vault"
)

const (
	// mostSecrets is for one script, and mostSecretsOffered for the list that a model is shown.
	mostSecrets        = 10
	mostSecretsOffered = 50

	secretsProperty = `,"secrets":{"type":"array","items":{"type":"string"}}`
	inputProperty   = `,"input":{"type":"string"}`
)

var asVariable = strings.NewReplacer("-", "_", ".", "_")

// variableFor names the variable that holds a secret. A model does not choose it, as a value in
// PATH or BASH_ENV would come back in pieces, in error messages.
func variableFor(secret string) string {
	return "SECRET_" + strings.ToUpper(asVariable.Replace(secret))
}

// secretNames returns the names that a proposal gives, in the form in which they are stored.
func secretNames(given []string) ([]string, error) {
	names := []string{}
	for _, name := range given {
		names = append(names, strings.ToLower(name))
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > mostSecrets {
		return nil, fmt.Errorf("it names %d secrets, and the limit is %d; split the script", len(names), mostSecrets)
	}
	taken := map[string]string{}
	for _, name := range names {
		if err := vault.CheckName(name); err != nil {
			return nil, fmt.Errorf("secrets takes names alone: %w", err)
		}
		variable := variableFor(name)
		if other := taken[variable]; other != "" {
			return nil, fmt.Errorf("the secrets %s and %s would both be $%s; ask the operator to store one under another name", other, name, variable)
		}
		taken[variable] = name
	}
	return names, nil
}

// secretsPhrase continues a phrase about a script's network. It is empty if there are no secrets.
func secretsPhrase(names []string) string {
	switch len(names) {
	case 0:
		return ""
	case 1:
		return ", with the secret " + names[0]
	}
	return ", with the secrets " + strings.Join(names, ", ")
}

// openSecrets reads the script's secrets as they are now, and narrows the job's network to the hosts that
// all of them are bound to. It returns their variables.
func (j *job) openSecrets(ctx context.Context) (map[string]string, error) {
	env := map[string]string{}
	for _, name := range j.script.Secrets {
		value, hosts, err := j.Secrets.Get(ctx, name)
		if err != nil {
			return nil, err
		}
		if strings.ContainsRune(value, 0) {
			return nil, fmt.Errorf("the secret %s has a zero byte, which no variable can hold; ask the operator to store it in base64", name)
		}
		env[variableFor(name)] = value
		narrowed := j.reach.Intersect(proxy.Reach{Hosts: hosts})
		if j.reach.Any() && !narrowed.Any() {
			return nil, fmt.Errorf("the secret %s may be sent only to %s, and the script would run %s; "+
				"it can reach only hosts that network.sandbox and each of its secrets list, which the operator can change",
				name, text.Line(strings.Join(hosts, ", "), 500), networkPhrase(j.reach))
		}
		j.reach = narrowed
	}
	return env, nil
}

// checkSelfContained refuses a script with secrets that plainly runs more than its own text and the system's
// programs. One that ran its arguments or its input would be a free-form shell with a secret.
func checkSelfContained(ctx context.Context, s Script) error {
	empty, err := os.MkdirTemp("", "countersign-scan-")
	if err != nil {
		return err
	}
	defer os.Remove(empty)
	how, err := shellscan.Steerable(ctx, shellscan.View{Workspace: empty}, scriptPath(s), s.Content, "INPUT")
	if err == nil && how != "" {
		return errors.New("a script with secrets sees no workspace and may run only its own text and the system's programs, but " +
			how + "; write out all that it runs, and leave other work to a call without secrets")
	}
	return err
}

// secretsNotes tell an approver what a script's secrets mean.
func secretsNotes(s Script) []string {
	if len(s.Secrets) == 0 {
		return nil
	}
	var variables []string
	for _, name := range s.Secrets {
		variables = append(variables, "$"+variableFor(name))
	}
	return []string{"It can read " + strings.Join(variables, ", ") + ", and sees no workspace. The agent chooses its arguments and $INPUT, " +
		"and gets what it prints and $OUTPUT. Check that it runs neither of the first two, and puts no secret in the last two."}
}

// offerSecrets returns a tool's schema with the arguments about secrets explained, or without them if the agent has none.
func offerSecrets(schema json.RawMessage, q store.Querier, agent string) json.RawMessage {
	all, _ := vault.List(q) // a call that names one would report the failure
	var usable []string
	for _, secret := range all {
		if isUsable(secret, agent) && len(usable) < mostSecretsOffered {
			usable = append(usable, fmt.Sprintf("%s ($%s, for %s)", secret.Name, variableFor(secret.Name), text.Line(strings.Join(secret.Hosts, ", "), 300)))
		}
	}
	described := func(property, description string) string {
		if usable == nil {
			return ""
		}
		quoted, _ := json.Marshal(description) // a string cannot fail
		return strings.TrimSuffix(property, "}") + `,"description":` + string(quoted) + "}"
	}
	return json.RawMessage(strings.NewReplacer(
		secretsProperty, described(secretsProperty, "Names of secrets that it gets: "+strings.Join(usable, "; ")+". "+isolation),
		inputProperty, described(inputProperty, "For a script with secrets: the workspace file that it reads as $INPUT."),
	).Replace(string(schema)))
}

func isUsable(secret vault.Secret, agent string) bool {
	return len(secret.Hosts) > 0 && slices.Contains(secret.Agents, agent)
}

// checkSecrets reports whether each approved script can still use its secrets.
func checkSecrets(q store.Querier, settings *instance.Settings) (results []health.Result) {
	scripts, err := newestScripts(q, "", 0, -1)
	if err != nil {
		return nil // the check of the database reports that
	}
	for _, s := range scripts {
		a := settings.Get(s.Agent)
		if a == nil || !slices.Contains(a.Tools, toolsetName) {
			continue
		}
		reach := a.Network.Sandbox.Intersect(s.reach())
		for _, name := range s.Secrets {
			check := "script:" + s.Agent + ":" + s.Name + ":secret:" + name
			orRemove := ", or remove the script with `countersign scripts rm " + s.Agent + " " + s.Name + "`."
			secret, err := vault.Find(q, name)
			switch reach = reach.Intersect(proxy.Reach{Hosts: secret.Hosts}); {
			case err != nil:
				results = append(results, health.Warning(check, "The script cannot run: "+err.Error()+".", "Store and bind the secret"+orRemove))
			case !isUsable(secret, s.Agent):
				results = append(results, health.Warning(check, "The script cannot run, as the secret is not bound to its agent and a host.",
					"Bind it with `countersign secret bind "+name+" --agent "+s.Agent+" --host HOST`"+orRemove))
			case s.Network && !reach.Any():
				results = append(results, health.Warning(check, "The script cannot run, as it may reach none of the hosts that it was approved with: "+s.Hosts+".",
					"List one both in network.sandbox and in the secret's binding"+orRemove))
			default:
				results = append(results, health.Good(check, "It is bound to the agent, and the script runs %s.", networkPhrase(reach)))
			}
		}
	}
	return results
}
