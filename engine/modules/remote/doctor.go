package remote

import (
	"context"
	"slices"
	"sync"
	"time"

	"countersign/engine/agent"
	"countersign/engine/module"
	"countersign/store/health"
	"countersign/store/text"
)

const probeTimeout = 15 * time.Second

// Probe implements [module.Prober]. It logs in to each remote and lists its folder, and writes nothing.
func (Module) Probe(ctx context.Context, e module.Exam) []health.Result {
	var servers []*server
	for _, name := range configOf(e.Settings.Tables).names() {
		s := serverNamed(e.Settings.Tables, name)
		// One remote's missing credential is no reason to skip the others.
		lacksOwn := s.user != "" && s.Password == "" && s.PrivateKey == "" && !e.HasCredentials(table)
		if !lacksOwn && (s.scheme != "https" || e.HasCredentials("proxy")) {
			servers = append(servers, s)
		}
	}
	results := make([]health.Result, len(servers))
	var probes sync.WaitGroup
	for i, s := range servers {
		isUsed := slices.ContainsFunc(e.Settings.Agents, func(a *agent.Agent) bool { return slices.Contains(a.Tools, setPrefix+s.name) })
		probes.Go(func() { results[i] = s.probe(ctx, isUsed) })
	}
	probes.Wait()
	return results
}

func (s *server) probe(ctx context.Context, isUsed bool) health.Result {
	check := setPrefix + s.name
	root, p := s.try(ctx)
	if p != nil {
		return health.Failure(check, text.Sentence(p.cause), text.Sentence(p.remedy))
	}
	// For another account's id, Nextcloud shows an empty folder without its own properties.
	if s.isNextcloud() && root.fileID == 0 {
		return health.Warning(check, "The login works, but the folder does not answer as a Nextcloud's does.", "Check "+s.key("url")+". "+userIDHint+".")
	}
	works := s.kind() + ": the login works, and the folder can be listed."
	if s.scheme == "sftp" {
		works = "SFTP: the host key matches, the login works, and the folder can be listed."
	}
	if !isUsed {
		return health.Warning(check, works+" No agent has this remote.", `Add "`+check+`" to tools in an agent's agent.toml.`)
	}
	return health.Good(check, "%s", works)
}

// try lists the remote's folder, and returns the entry of that folder itself.
func (s *server) try(ctx context.Context) (entry, *problem) {
	opened, err := s.open(ctx, probeTimeout)
	if err != nil {
		return entry{}, err.(*problem) //nolint:errorlint // open returns no other
	}
	defer opened.close()
	if _, err := opened.list(""); err != nil {
		return entry{}, opened.explain(err)
	}
	return opened.root, nil
}
