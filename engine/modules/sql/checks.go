package sql

import (
	"context"
	"slices"
	"sync"
	"time"

	"countersign/engine/agent"
	"countersign/engine/module"
	"countersign/engine/modules/sql/internal/client"
	"countersign/store/health"
	"countersign/store/text"
)

const probeTimeout = 15 * time.Second

// Probe implements [module.Prober]. It logs in with each account, and only reads.
func (Module) Probe(ctx context.Context, exam module.Exam) []health.Result {
	config := configOf(exam.Settings.Tables)
	results := make([][]health.Result, len(config))
	var probes sync.WaitGroup
	for i, name := range config.names() {
		d := config[name]
		if exam.HasCredentials(d.table()) {
			probes.Go(func() { results[i] = append(d.probe(ctx), d.checkUse(exam.Settings.Agents)...) })
		}
	}
	probes.Wait()
	return slices.Concat(results...)
}

func (d Database) checkName() string { return setPrefix + d.name }

func (d Database) probe(ctx context.Context) []health.Result {
	results := d.probeAccess(ctx, d.checkName(), "url", d.reader, d.judgeReader)
	if !d.isWritable() {
		return results
	}
	return append(results, d.probeAccess(ctx, d.checkName()+":write", "write_url", d.writer, func(check string, a client.Account) health.Result {
		return health.Good(check, "%s, for sql_execute: %s.", a.Server, d.writer.target)
	})...)
}

func (d Database) probeAccess(ctx context.Context, check, key string, a access, judge func(string, client.Account) health.Result) []health.Result {
	key = d.table() + "." + key
	if a.err != nil {
		return []health.Result{health.Failure(check, a.err.Error(), "Correct the URL where "+key+" points.")}
	}
	target, err := d.locate(a)
	if err != nil {
		return []health.Result{health.Failure(check, text.Sentence(err.Error()), "Correct "+key+", or move the file.")}
	}
	outcome, err := client.Run(ctx, client.Request{Target: target, Action: client.Review, Timeout: probeTimeout}, &page{})
	if err != nil {
		return []health.Result{health.Failure(check, text.Sentence(err.Error()), remedyFor(target, key, err))}
	}
	results := []health.Result{judge(check, outcome.Account)}
	if exposure := target.Exposure(); exposure != "" {
		results = append(results, health.Warning(check+":tls", "The connection of "+key+" "+exposure+", so others on the network can get the password and the rows.",
			"Remove sslmode from the URL. If the server's certificate is not a public one, add sslrootcert=FILE."))
	}
	return results
}

var aboutTLS = text.Pattern(`\b(?:TLS|tls|x509|SSL)\b|no encryption|insecure transport`)

func remedyFor(target client.Target, key string, err error) string {
	switch {
	case target.Dialect == client.SQLite:
		return "Check " + key + ", and that this user may read the file. For a database in WAL mode, it must be able to write to the folder too."
	case aboutTLS().MatchString(err.Error()):
		return "TLS is off for a server on this machine, and verified for any other. In " + key +
			", add sslrootcert=FILE for a certificate of your own, sslmode=verify-full to turn it on, or sslmode=disable for a network that you trust."
	}
	return "Check that the server runs, and the address, user and password in " + key + "."
}

func (d Database) judgeReader(check string, a client.Account) health.Result {
	target := d.reader.target
	switch account := "The reading account " + target.User + " "; {
	case len(a.Unsafe) > 0:
		return health.Failure(check, account+client.List(a.Unsafe)+". A read-only transaction cannot hold that back, so sql_query refuses to use it.", client.Remedy(target, a.Unsafe))
	case len(a.Risky) > 0:
		return health.Warning(check, account+client.List(slices.Concat(a.Excess, a.Risky))+". So "+client.RiskyRule+".", client.Remedy(target, a.Risky))
	case len(a.Excess) > 0:
		return health.Warning(check, account+client.List(a.Excess)+". That is more than sql_query needs.", client.Remedy(target, a.Excess))
	}
	return health.Good(check, "%s, only for reading: %s.", a.Server, target)
}

func (d Database) checkUse(agents []*agent.Agent) []health.Result {
	set := setPrefix + d.name
	if slices.ContainsFunc(agents, func(a *agent.Agent) bool { return slices.Contains(a.Tools, set) }) {
		return nil
	}
	return []health.Result{health.Warning(d.checkName()+":agents", "No agent has this database.", `Add "`+set+`" to tools in an agent's agent.toml.`)}
}
