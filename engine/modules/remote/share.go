package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"countersign/approvals"
	"countersign/engine/internal/workspace"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	maxRecipientBytes = 255

	// publicIsFinal completes "It needs approval because".
	publicIsFinal = "what is read through a public link cannot be called back"
)

type shareArgs struct {
	placeArgs
	User   string `json:"user"`
	Group  string `json:"group"`
	Public bool   `json:"public"`
}

// A sharing is a checked call of remote_share.
type sharing struct {
	place
	shareType, with string
	// whom is the recipient in words.
	whom string
}

func (a shareArgs) check(c module.Call) (sharing, error) {
	at, err := a.resolve(c)
	if err != nil {
		return sharing{}, err
	}
	user, group := strings.TrimSpace(a.User), strings.TrimSpace(a.Group)
	with := user + group
	switch {
	case !at.isNextcloud():
		return sharing{}, fmt.Errorf("%s is not a Nextcloud, so it has no links; say where the file is instead", at.name)
	case at.path == "":
		return sharing{}, errors.New("the remote's whole folder cannot be shared; name a file or folder in it")
	case a.Public == (with != ""), user != "" && group != "":
		return sharing{}, errors.New("give exactly one of user, group and public")
	case len(with) > maxRecipientBytes || strings.ContainsFunc(with, unicode.IsControl):
		return sharing{}, errors.New("user or group must be one Nextcloud id")
	case a.Public && !at.PublicLinks:
		return sharing{}, fmt.Errorf("%s allows no public links; share with a user or group, or the operator can set %s", at.name, at.key("public_links"))
	case a.Public:
		return sharing{at, shareByLink, "", "anyone who has the link"}, nil
	case user != "":
		return sharing{at, shareWithUser, with, "the user " + workspace.Show(with)}, nil
	}
	return sharing{at, shareWithGroup, with, "the group " + workspace.Show(with)}, nil
}

// inspect returns what would be shared, and takes on the server's spelling of its path.
func (sh *sharing) inspect(s *session) (*entry, error) {
	l, err := s.find(sh.path)
	found := l.found
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return nil, fmt.Errorf("%s does not exist; if its upload is waiting for approval, share it once that is done", sh.shown())
	case found.fileID == 0:
		return nil, fmt.Errorf("the server of %s does not answer as a Nextcloud does, so it has no links; say where the file is instead", sh.name)
	case found.kind == kindFolder && sh.shareType == shareByLink:
		return nil, errors.New("a public link is only for a file, as a folder's would publish whatever is put there later; name a file")
	}
	sh.place = l.at
	return found, nil
}

// state is what a card's approval rests on. A folder is shared with whatever it holds.
func (sh sharing) state(found *entry) string {
	switch {
	case found.kind == kindFolder:
		return sh.precondition(fmt.Sprint("folder ", found.fileID))
	case sh.shareType == shareByLink:
		return sh.precondition(found.content(), text.Count(sh.linkDays(), "day"))
	}
	return sh.precondition(found.content())
}

func planShare(ctx context.Context, c module.Call, a shareArgs) (tool.Plan, error) {
	sh, err := a.check(c)
	if err != nil {
		return tool.Plan{}, err
	}
	s, err := sh.open(ctx, lookTimeout)
	if err != nil {
		return tool.Plan{}, err
	}
	defer s.close()
	found, err := sh.inspect(s)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{Shown: []string{"remote", "path", "user", "group", "public"}, Host: sh.hostPort(), Precondition: sh.state(found)}
	file := "the file on " + sh.host + " (" + found.sizeAndTime(c.Settings().Zone) + ")"
	switch {
	case sh.shareType == shareByLink:
		plan.Summary = "Make a public link to " + sh.shown()
		plan.Notes = []string{approvals.Warning + "Anyone who has the link can read " + file + " without a login, for up to " + text.Count(sh.linkDays(), "day") + "."}
		plan.AlwaysApprove = publicIsFinal
	case found.kind == kindFolder:
		plan.Summary = "Share the folder " + sh.shown() + " with " + sh.whom
		plan.Notes = []string{"They can read, but not change, all that is in this folder on " + sh.host + ", also what is put there later."}
		plan.Scope, plan.Covers = fmt.Sprintf("the folder %s of %s with %s", sh.shown(), sh.identity(), sh.whom), "every share of this folder with "+sh.whom
	default:
		plan.Summary = "Share " + sh.shown() + " with " + sh.whom
		plan.Notes = []string{"They can read, but not change, " + file + "."}
		plan.Scope = fmt.Sprintf("files in %s of %s with %s", sh.parent().shown(), sh.identity(), sh.whom)
		plan.Covers = "every share of a file in " + sh.parent().shown() + " with " + sh.whom
	}
	return plan, nil
}

func share(ctx context.Context, c module.Call, a shareArgs) (tool.Result, error) {
	sh, err := a.check(c)
	if err != nil {
		return tool.Result{}, err
	}
	s, err := sh.open(ctx, 2*lookTimeout)
	if err != nil {
		return tool.Result{}, err
	}
	defer s.close()
	found, err := sh.inspect(s)
	if err != nil {
		return tool.Result{}, err
	}
	if sh.state(found) != c.Precondition {
		return tool.Result{}, fmt.Errorf("%s or its settings have changed since the call was made, so nothing was shared; make a new call", sh.shown())
	}
	var expires string
	if sh.shareType == shareByLink {
		// Nextcloud reads the date in its account's zone, for which ours is the best guess.
		expires = time.Now().In(c.Settings().Zone).AddDate(0, 0, sh.linkDays()).Format(time.DateOnly)
	}
	made, err := sh.create(s, expires)
	if refused, is := errors.AsType[*ocsRefusal](err); is {
		said := text.Line(c.Scrubber.Scrub(refused.message), 300)
		return tool.Result{Source: sh.source()}, fmt.Errorf("nothing was shared: Nextcloud refused (status %d): %s", refused.status, said)
	}
	if err != nil {
		return tool.Result{}, err
	}
	unaudited := record(ctx, c, "remote.shared", sh.place, audit.Detail{"with": sh.whom, "share": made.id(), "expires": made.expiry()})
	result := sh.report(made, found)
	result.Text = strings.TrimSpace(unaudited + " " + result.Text)
	return result, nil
}

// report ends with the link. That is foreign text only if the server has chosen more of it than its token.
func (sh sharing) report(made ocsShare, found *entry) tool.Result {
	done := "Shared " + sh.shown() + " with " + sh.whom + ", read-only."
	if !made.isReadOnly() {
		done = sh.shown() + " was shared with " + sh.whom + " already, and they may change it."
	}
	if made.expiry() != "" {
		done += " It expires on " + made.expiry() + "."
	}
	if sh.shareType != shareByLink {
		return tool.Result{Text: done + " The link needs their Nextcloud login: " + sh.internalLink(found.fileID)}
	}
	result := tool.Result{Text: done + " The link: " + made.URL}
	if !sh.isOwnLink(made.URL) {
		result.Source = sh.source()
	}
	return result
}
