package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"countersign/channel"
	"countersign/engine/module"
	"countersign/engine/settings"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/text"
)

const maxCredentialBytes = 64 << 10

var (
	variableName = text.NewName(`[A-Za-z_][A-Za-z0-9_]*`, 100)
	// foreignReference is how shells and other programs refer to a variable.
	foreignReference = regexp.MustCompile(`^(?:\$[A-Z_][A-Z0-9_]*|\$\{.*\}|\$\(.*\)|\{\{.*\}\}|%\w+%|(?i:env)[ =./(].*)$`)
	// envFileLine is a line of a .env file, and not base64 with its padding.
	envFileLine = regexp.MustCompile(`^(?:export )?[A-Z]+_[A-Z0-9_]+=[^=]`)
)

// Resolve replaces each credential's reference with its value, and tells the scrubber of
// it. It goes on after an error, so that all that can be masked is.
func (c *Config) Resolve(secrets *scrub.Scrubber) error {
	errs := []error{c.resolveModelKeys(secrets), c.resolveIn("transcription", c.source, "transcription.", c.Transcription, secrets)}
	for i, table := range c.tables {
		name, _ := c.modules.Configurables()[i].NewConfig()
		errs = append(errs, c.resolveIn(name, c.source, name+".", table, secrets))
	}
	errs = append(errs, c.resolveIn("backup", c.source, "backup.", &c.Backup, secrets), c.resolveIn("heartbeat", c.source, "heartbeat.", &c.Heartbeat, secrets))
	for _, ch := range c.Channels {
		if ch.Settings != nil { // [Inspect] keeps a channel of an unknown kind
			errs = append(errs, c.resolveIn("channels."+ch.Name, ch.source, "", ch.Settings, secrets))
		}
	}
	resolvers := module.Each[module.Resolver](c.modules)
	for _, m := range resolvers {
		errs = append(errs, m.Resolve(c.tables, func(table, key, reference string) (string, error) {
			return c.read(reading{owner: table, name: key, table: c.source, key: table + "." + key}, reference, secrets)
		}))
	}
	// Sandboxes hide the whole home, but its files may be links to somewhere else.
	private := append([]string{c.Home.ConfigFile(), c.Home.Database()}, c.CredentialFiles...)
	for _, m := range resolvers {
		m.Hide(c.tables, private)
	}
	if c.Instance != nil {
		c.Instance.Private = private
	}
	return errors.Join(errs...)
}

func (c *Config) read(r reading, reference string, secrets *scrub.Scrubber) (value string, err error) {
	value, r.err = c.credential(strings.TrimSpace(reference), strings.HasSuffix(r.key, ".private_key"))
	r.scheme = schemeOf(reference)
	c.readings = append(c.readings, r)
	secrets.Add(value, passwordIn(value))
	return value, r.table.Blame(r.key, r.err)
}

func (c *Config) resolveIn(owner string, table settings.Table, prefix string, holder any, secrets *scrub.Scrubber) error {
	var errs []error
	replaceSecrets(reflect.ValueOf(holder), "", func(key, reference string) string {
		value, err := c.read(reading{owner: owner, name: key, table: table, key: prefix + key}, reference, secrets)
		errs = append(errs, err)
		return value
	})
	return errors.Join(errs...)
}

// replaceSecrets replaces each [channel.Secret] that is set, also in lists and nested tables.
func replaceSecrets(v reflect.Value, key string, replace func(key, reference string) string) {
	below := func(name string) string { return strings.TrimPrefix(key+"."+name, ".") }
	switch v.Kind() {
	case reflect.String:
		if v.Type() == reflect.TypeFor[channel.Secret]() && v.String() != "" {
			v.SetString(replace(key, v.String()))
		}
	case reflect.Pointer:
		replaceSecrets(v.Elem(), key, replace)
	case reflect.Slice:
		for i := range v.Len() {
			replaceSecrets(v.Index(i), key, replace)
		}
	case reflect.Struct:
		fields := settings.Fields(v.Type())
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			replaceSecrets(v.FieldByIndex(fields[name].Index), below(name), replace)
		}
	case reflect.Map:
		names := v.MapKeys()
		slices.SortFunc(names, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, name := range names {
			entry := reflect.New(v.Type().Elem()).Elem() // one in the map cannot be set
			entry.Set(v.MapIndex(name))
			replaceSecrets(entry, below(name.String()), replace)
			v.SetMapIndex(name, entry)
		}
	}
}

// schemeOf returns "secret", "env" or "file", or "" for a literal.
func schemeOf(reference string) string {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(reference)), ":")
	if slices.Contains([]string{"secret", "env", "file"}, scheme) {
		return scheme
	}
	return ""
}

// IsReference reports whether text names a credential, and so is not one itself. The error
// is for one that could never resolve, and does not quote it.
func IsReference(text string) (bool, error) {
	_, name, _ := strings.Cut(text, ":")
	switch scheme, name := schemeOf(text), strings.TrimSpace(name); {
	case scheme == "":
		return false, nil
	case name == "" || scheme == "env" && !variableName.MatchString(name):
		return true, errors.New("a reference is env:NAME, file:PATH or secret:NAME, with a name and not the credential")
	}
	return true, nil
}

// Credential reads "secret:NAME", "env:NAME", "file:PATH" or a literal. No error holds a value.
func (c *Config) Credential(reference string) (string, error) { return c.credential(reference, false) }

// credential is [Config.Credential] for one that may have several lines, as a private key does.
func (c *Config) credential(reference string, multiline bool) (value string, err error) {
	source := "the value"
	switch scheme, name, _ := strings.Cut(reference, ":"); strings.ToLower(scheme) {
	case "env":
		if name = strings.TrimSpace(name); !variableName.MatchString(name) {
			return "", errors.New("env: must be followed by the name of an environment variable, not by the credential")
		}
		source, value = "the environment variable "+name, os.Getenv(name)
	case "file":
		if name = strings.TrimSpace(name); name == "" {
			return "", errors.New("file: must be followed by the path of a file that holds the credential")
		}
		source = c.Home.Path(name)
		c.CredentialFiles = append(c.CredentialFiles, source)
		if value, err = text.ReadFile(source, maxCredentialBytes); errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("%s does not exist; put the credential in that file", source)
		}
	case "secret":
		if c.Vault == nil {
			return "", errors.New("the vault is not open")
		}
		source = "the secret"
		value, err = c.Vault(name)
	default:
		if foreignReference.MatchString(reference) || strings.Contains(reference, "_") && os.Getenv(reference) != "" {
			return "", errors.New(`this looks like an environment variable; refer to one as "env:NAME"`)
		}
		value = reference
	}
	switch value = strings.TrimSpace(value); {
	case err != nil:
		return "", err
	case value == "":
		return "", fmt.Errorf("%s is not set or empty; put the credential there", source)
	case !multiline && strings.ContainsFunc(value, unicode.IsControl):
		return "", fmt.Errorf("%s has several lines or a control character; it must hold the credential alone", source)
	case envFileLine.MatchString(value) || strings.ContainsAny(value[:1], `"'`):
		return "", fmt.Errorf("%s starts with NAME= or a quote; it must hold the credential alone", source)
	}
	return value, nil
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
	var results []health.Result
	for _, r := range c.readings {
		result := health.Good("credential:"+r.owner+"."+r.name, "Its %s: reference gives a value.", r.scheme)
		switch {
		case r.err != nil && r.scheme == "env" && besideService:
			result = health.Warning(result.Check, r.table.Blame(r.key, r.err).Error(), "The running service has an environment of its own. Set the variable here too, to have it tested.")
		case r.err != nil:
			result = health.Failure(result.Check, r.table.Blame(r.key, r.err).Error(), "Put the credential where the setting points, or correct the setting.")
		case r.scheme == "":
			result = health.Warning(result.Check, r.table.Errorf(r.key, "is written in the file itself").Error(),
				"Store it with `countersign secret set NAME`, and write \"secret:NAME\" in its place.")
		}
		results = append(results, result)
	}
	return results
}
