package browser

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"countersign/engine/modules/browser/internal/chromium"
	"countersign/engine/modules/browser/internal/egress"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/vault"
)

// A profile is the secret part of a login, as the vault holds it.
type profile struct {
	Cookies []chromium.Cookie  `json:"cookies"`
	Storage []chromium.Storage `json:"storage"`
	// Proof is the page on which the person ended the sign-in. It tells later whether the login still works.
	Proof string `json:"proof"`
	// OffersSignIn means that this page had a link to sign in even then, so that such a link says nothing.
	OffersSignIn bool `json:"offers_sign_in,omitempty"`
}

func (p profile) tokens() vault.Tokens {
	state, _ := json.Marshal(p) // it has only texts, numbers and flags
	return vault.Tokens{State: state}
}

func (p profile) equal(other profile) bool {
	return bytes.Equal(p.tokens().State, other.tokens().State)
}

func (p profile) isEmpty() bool {
	return len(p.Cookies) == 0 && !slices.ContainsFunc(p.Storage, func(s chromium.Storage) bool { return len(s.Local)+len(s.Session) > 0 })
}

// withStorage returns the profile with that site's storage in place of what it had.
func (p profile) withStorage(s chromium.Storage) profile {
	p.Storage = slices.DeleteFunc(slices.Clone(p.Storage), func(old chromium.Storage) bool { return old.Origin == s.Origin })
	if len(s.Local)+len(s.Session) > 0 {
		p.Storage = append(p.Storage, s)
	}
	slices.SortFunc(p.Storage, func(a, b chromium.Storage) int { return strings.Compare(a.Origin, b.Origin) })
	return p
}

// keeping returns the profile with those entries of an earlier one that it has lost or emptied.
func (p profile) keeping(earlier profile) profile {
	for _, old := range earlier.Cookies {
		p.Cookies = slices.DeleteFunc(slices.Clone(p.Cookies), func(c chromium.Cookie) bool { return c.Compare(old) == 0 && c.Value == "" })
		if at, found := slices.BinarySearchFunc(p.Cookies, old, chromium.Cookie.Compare); !found {
			p.Cookies = slices.Insert(p.Cookies, at, old)
		}
	}
	over := func(old, now map[string]string) map[string]string {
		merged := map[string]string{}
		maps.Copy(merged, old)
		for key, value := range now {
			if !slices.Contains([]string{"", "null", "{}"}, value) || merged[key] == "" {
				merged[key] = value
			}
		}
		return merged
	}
	for _, old := range earlier.Storage {
		now := chromium.Storage{Origin: old.Origin}
		if i := slices.IndexFunc(p.Storage, func(s chromium.Storage) bool { return s.Origin == old.Origin }); i >= 0 {
			now = p.Storage[i]
		}
		now.Local, now.Session = over(old.Local, now.Local), over(old.Session, now.Session)
		p = p.withStorage(now)
	}
	return p
}

// cookiesFor drops the cookies that none of the sites would be sent, such as those of a provider that the sign-in went through.
func cookiesFor(sites []string, cookies []chromium.Cookie) []chromium.Cookie {
	return slices.DeleteFunc(cookies, func(c chromium.Cookie) bool {
		return !slices.ContainsFunc(sites, func(site string) bool {
			u, err := url.Parse(site)
			return err == nil && (strings.Trim(c.Domain, "[]") == u.Hostname() || strings.HasPrefix(c.Domain, ".") && strings.HasSuffix("."+u.Hostname(), c.Domain))
		})
	})
}

// storedProfile reads a login's profile from the vault.
func (s *session) storedProfile(ctx context.Context) (vault.Login, profile, error) {
	var p profile
	record, tokens, err := s.host.Vault.OpenLogin(ctx, s.login.vaultName())
	switch {
	case errors.Is(err, vault.ErrDamagedLogin), err == nil && record.ID != "" && json.Unmarshal(tokens.State, &p) != nil:
		err = fmt.Errorf("its login for %s cannot be decrypted; the operator can make a new one with `%s`", s.login.Where(), s.login.renewCommand())
	case err != nil:
		err = fmt.Errorf("its login for %s cannot be read, as the vault does not open; the operator can run `countersign doctor`", s.login.Where())
	case record.ID == "":
		err = errLoginEnded
	}
	return record, p, err
}

// loadProfile gives the browser its login as the vault has it now, as another browser may have renewed it. It may leave the open page.
func (s *session) loadProfile(ctx context.Context) error {
	if s.login.ID == "" {
		return nil
	}
	_, stored, err := s.storedProfile(ctx)
	if err != nil || stored.equal(s.profile) && !s.lacksSome {
		return err
	}
	s.secrets.add(stored.secrets())
	if err := s.giveProfile(ctx, stored, s.browser.Navigate); err != nil {
		return err
	}
	s.profile, s.lacksSome = stored, false
	return nil
}

// giveProfile puts a profile into the browser. sessionStorage goes only into the newest tab.
func (s *session) giveProfile(ctx context.Context, p profile, navigate func(context.Context, string) (bool, error)) error {
	for _, site := range p.Storage {
		if _, err := navigate(ctx, site.Origin+egress.BlankPath); err != nil {
			return err
		}
		if err := s.browser.SetStorage(ctx, site); err != nil {
			return err
		}
	}
	return s.browser.SetCookies(ctx, p.Cookies)
}

// saveProfile has the browser's present cookies and tokens masked, and stores those of its login if a site has renewed them.
func (s *session) saveProfile(ctx context.Context) error {
	cookies, err := s.browser.Cookies(ctx)
	if err != nil || s.login.ID == "" {
		// A site may give a cookie that is as good as a login without one, as after a link in a mail.
		s.secrets.add(profile{Cookies: slices.DeleteFunc(cookies, func(c chromium.Cookie) bool { return !c.HTTPOnly })}.secrets())
		return err
	}
	now := s.profile
	now.Cookies = cookiesFor(s.login.Sites, cookies)
	// An error page or a sandboxed one has no storage.
	if storage, err := s.browser.Storage(ctx); err == nil && slices.Contains(s.login.Sites, storage.Origin) {
		now = now.withStorage(storage)
	}
	// A page that was refused the renewal of its token may have signed itself out, which must not cost the login.
	if s.proxy.HasStoppedSend() {
		whole := now.keeping(s.profile)
		now, s.lacksSome = whole, s.lacksSome || !whole.equal(now)
	}
	if now.equal(s.profile) {
		return nil
	}
	s.secrets.add(now.secrets())
	record, stored, err := s.storedProfile(ctx)
	if err != nil || !stored.equal(s.profile) { // another browser has renewed it meanwhile, and this one follows at its next page
		return err
	}
	if err := s.host.Vault.RenewLogin(ctx, record, func(context.Context) (vault.Tokens, error) { return now.tokens(), nil }); err != nil {
		return fmt.Errorf("its renewed login could not be stored: %s", err.Error())
	}
	s.profile = now
	return nil
}

// recordUse audits that a call is about to open a page with the login.
func (s *session) recordUse(ctx context.Context, run string) error {
	if s.login.ID == "" {
		return nil
	}
	return s.host.DB.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Exec(`UPDATE browser_logins SET used_at = ? WHERE number = ?`, tx.Now, numberOf(s.login.ID)); err != nil {
			return err
		}
		return s.login.audit(tx, audit.Agent(s.agent, "", run), "browser.login_used", "")
	})
}
