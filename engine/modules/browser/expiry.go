package browser

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"countersign/engine/modules/browser/internal/egress"
	"countersign/engine/modules/browser/internal/rendered"
	"countersign/store"
	"countersign/store/text"
)

var (
	signInWords   = text.Pattern(`(?i)^((sign|log) ?-?(in|on)( with .*)?|continue with (sso|saml|google|microsoft|github|gitlab|okta).*)$`)
	signInAddress = text.Pattern(`(?i)^[^?#]*/(sign|log)[-_]?(in|on)(\.\w+)?/?($|[?#])`)
)

func offersSignIn(p *rendered.Page) bool {
	return signInAddress().MatchString(p.URL) || slices.ContainsFunc(p.Controls, func(c *rendered.Control) bool {
		return signInWords().MatchString(c.Name) || signInAddress().MatchString(c.Href)
	})
}

// looksSignedOut reports whether the page that has just been visited is one that a site shows to a stranger.
func (s *session) looksSignedOut(ctx context.Context, o outcome) (bool, error) {
	if o.noPage || o.status == http.StatusUnauthorized || o.status == http.StatusForbidden {
		return !o.noPage || errors.Is(o.refused, egress.ErrOutside), nil
	}
	p, err := s.snapshot(ctx)
	if err != nil {
		return false, err
	}
	leaves := slices.ContainsFunc(o.log.Misses, func(m egress.Miss) bool { return m.Document && signInAddress().MatchString(m.To.Source()) })
	return leaves || p.AsksPassword() || offersSignIn(p) && !s.profile.OffersSignIn, nil
}

func (s *session) isStoppedSend(m egress.Miss) bool {
	return errors.Is(m.Why, egress.ErrUnasked) && s.holds(m.To)
}

// checkLogin finds out whether the login has expired, if the page suggests so or it had before. Any page can have a field for a
// password, so what decides is the page on which the person ended the sign-in, which had none.
func (s *session) checkLogin(ctx context.Context, o *outcome) error {
	if s.login.ID == "" {
		return nil
	}
	suspect, err := s.looksSignedOut(ctx, *o)
	if err != nil {
		return err
	}
	login, err := findLogin(s.host.DB, s.login.ID)
	if err != nil || !suspect && login.ExpiredAt.IsZero() {
		return err
	}
	if err := inTime(ctx, s.saveProfile); err != nil {
		return err
	}
	var expired, known bool
	err = s.browser.InNewTab(ctx, func() error {
		err := inTime(ctx, func(ctx context.Context) error { return s.giveProfile(ctx, s.profile, s.browser.Go) })
		if err != nil {
			return err
		}
		proof, err := s.visit(ctx, s.profile.Proof, s.browser.Go)
		if i := slices.IndexFunc(proof.log.Misses, s.isStoppedSend); i >= 0 {
			login.Stopped = s.shownAddress(proof.log.Misses[i].To.URL.String())
		} else {
			login.Stopped = ""
		}
		if err == nil {
			expired, err = s.looksSignedOut(ctx, proof)
			known = expired || !proof.noPage && proof.failure == ""
		}
		return err
	})
	if err != nil || !known {
		return err
	}
	if expired && suspect {
		o.expired, o.failure = true, "its login for "+login.Where()+" has expired; people have been told, and only they can sign in again"
	}
	return s.host.DB.WriteRetry(ctx, func(tx *store.Tx) error { return setExpired(tx, s.host.Outbox, login, expired) })
}
