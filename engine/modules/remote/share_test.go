package remote_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/net/webdav"

	"countersign/approvals"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/remote"
	"countersign/store/health"
)

func onNextcloud(t *testing.T, test func(*testing.T, *world, *nextcloud)) {
	cloud := newNextcloud(t)
	cloud.put("week 1.md", "All is well.")
	inWorld(t, cloud.site, func(t *testing.T, w *world) { test(t, w, cloud) })
}

func allowLinks(r *remote.Remote) { r.PublicLinks = true }

func TestAReportIsWrittenUploadedAndItsLinkPosted(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, cloud *nextcloud) {
		w.Say(Carol, Room, w.Chat.Mention()+OrderFor("file_write", "path", "sales.md", "content", "Up by 3%."))
		assert.Contains(t, w.Offered(), "remote_share")
		w.call("remote_put", "file", "sales.md", "path", "2027/")
		assert.Contains(t, w.press("Approve"), cloud.linkTo("2027/sales.md"))
		w.call("remote_share", "path", "2027/sales.md", "group", "sales")
		assert.Contains(t, w.Card(Alice).Text, "Share box:/2027/sales.md with the group sales")
		assert.Empty(t, cloud.shared())
		w.press("Always allow")
		assert.Equal(t, []share{{path: "/" + folder + "/2027/sales.md", shareType: "1", with: "sales", permissions: 1}}, cloud.shared())
		assert.Contains(t, w.LastPost(Room).Text, "Nextcloud login: "+cloud.linkTo("2027/sales.md"))
		assert.Len(t, w.Audited("remote.shared"), 1)

		cloud.put("2027/more.md", "")
		assert.Contains(t, w.call("remote_share", "path", "2027/more.md", "group", "sales"), "Shared")
		for _, args := range [][]any{{"path", "2027/more.md", "user", "sales"}, {"path", "week 1.md", "group", "sales"}, {"path", "2027", "group", "sales"}} {
			assert.Contains(t, w.call("remote_share", args...), "Staged")
			w.press("Reject")
		}
	})
}

func TestAPublicLinkNeedsTheSettingAndACardAndExpires(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, cloud *nextcloud) {
		w.SetPolicy("remote_share", approvals.Auto)
		publish := func() string { return w.call("remote_share", "path", "week 1.md", "public", true) }
		assert.Contains(t, publish(), "allows no public links")
		w.configure(allowLinks)
		publish()
		w.configure(func(*remote.Remote) {})
		assert.Contains(t, w.press("Approve"), "allows no public links")

		w.configure(allowLinks)
		publish()
		cloud.put("week 1.md", "Something else.")
		assert.Contains(t, w.press("Approve"), "nothing was shared")
		assert.Empty(t, cloud.shared())

		publish()
		assert.Contains(t, w.Card(Alice).Text, "without a login, for up to 7 days")
		assert.Empty(t, w.WithButton(DM(Alice), "Always allow"))
		assert.Empty(t, w.WithButton(DM(Alice), "Allow 1 hour"))
		assert.Contains(t, w.press("Approve"), "It expires on 2000-01-08. The link: "+cloud.url+"/s/Tok3nOfTheL1nk5")
		assert.Equal(t, []share{{path: "/" + folder + "/week 1.md", shareType: "3", expires: "2000-01-08", permissions: 1}}, cloud.shared())
		assert.Len(t, w.Audited("remote.shared"), 1)
		assert.Zero(t, w.CountRows("audit WHERE detail LIKE '%Tok3n%'"))

		w.SetPolicy("remote_put", approvals.Auto)
		w.upload("week 1.md", "Not for the public.", "overwrite", true)
		assert.Contains(t, w.Card(Alice).Text, "can read it without a login")
	})
}

func TestALinkThatWouldNotExpireIsRemoved(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, cloud *nextcloud) {
		w.configure(allowLinks)
		cloud.change(func() { cloud.ignoresExpiry = true })
		w.call("remote_share", "path", "week 1.md", "public", true)
		assert.Contains(t, w.press("Approve"), "removed again")
		assert.Empty(t, cloud.shared())
	})
}

func TestAShareThatFailsSaysWhy(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, cloud *nextcloud) {
		w.configure(allowLinks)
		cloud.put("dir/a", "")
		for refusal, args := range map[string][]any{
			"exactly one of": {"path", "week 1.md"}, "one of user": {"path", "week 1.md", "user", "dave", "public", true},
			"whole folder": {"path", "/", "user", "dave"}, "does not exist": {"path", "none", "user", "dave"},
			"only for a file": {"path", "dir", "public", true},
		} {
			assert.Contains(t, w.call("remote_share", args...), refusal)
		}
		w.call("remote_share", "path", "week 1.md", "user", "erin")
		assert.Regexp(t, `(?s)source="the remote box".*nothing was shared: Nextcloud refused \(status 404\): Please specify a valid account`, w.press("Approve"))
		cloud.change(func() { cloud.errorsIn200, cloud.needsPassword = true, true })
		w.call("remote_share", "path", "week 1.md", "public", true)
		assert.Contains(t, w.press("Approve"), "Passwords are enforced")
		assert.Equal(t, approvals.Failed, w.Proposal("p2").State)
		assert.Empty(t, w.Audited("remote.shared"))

		w.call("remote_share", "path", "week 1.md", "user", "dave")
		cloud.once(decided, hangUp)
		w.press("Approve")
		assert.Equal(t, approvals.Unknown, w.Proposal("p3").State)

		cloud.change(func() { cloud.shares[0].permissions = 19 })
		w.call("remote_share", "path", "week 1.md", "user", "dave")
		assert.Contains(t, w.press("Approve"), "already, and they may change it")
	})
}

func TestAReplacedFileKeepsItsLinkOnNextcloud(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, cloud *nextcloud) {
		link := cloud.linkTo("week 1.md")
		w.upload("week 1.md", "Corrected.", "overwrite", true)
		assert.Contains(t, w.press("Approve"), link)
		assert.Equal(t, link, cloud.linkTo("week 1.md"))
		assert.Equal(t, map[string]string{"week 1.md": "Corrected."}, cloud.files())

		w.upload("week 1.md", "Again.", "overwrite", true)
		cloud.once(writing, func() bool { cloud.put("week 1.md", "A colleague's."); return false })
		assert.Contains(t, w.press("Approve"), "appeared or changed")
		assert.Equal(t, map[string]string{"week 1.md": "A colleague's."}, cloud.files())

		w.upload("week 1.md", "Once more.", "overwrite", true)
		cloud.once(decided, hangUp)
		w.press("Approve")
		assert.Equal(t, approvals.Unknown, w.Proposal("p3").State)
	})
}

// Nextcloud reads the date in its account's zone, and refuses today's.
func TestALinksDaysCountFromTheLocalDate(t *testing.T) {
	onNextcloud(t, func(t *testing.T, w *world, _ *nextcloud) {
		w.configure(func(r *remote.Remote) { r.PublicLinks, r.PublicLinkDays = true, new(1) })
		w.ChangeSettings(func(s *instance.Settings) { s.Zone = time.FixedZone("AEST", 10*60*60) })
		w.Wait(22 * time.Hour) // the morning of January 2 there
		w.call("remote_share", "path", "week 1.md", "public", true)
		assert.Contains(t, w.press("Approve"), "It expires on 2000-01-03.")
	})
}

func TestDoctorPointsAtTheUserIDInANextcloudsAddress(t *testing.T) {
	config := newNextcloud(t).config
	assert.Equal(t, health.OK, probe(t, config).Status)
	config.URL = strings.Replace(config.URL, "/files/bot/", "/files/bot@example.com/", 1)
	assert.Contains(t, probe(t, config).Remedy, "user id")

	// For an id that is not the account's own, Nextcloud has an empty folder without its properties.
	stranger := newSite(t)
	stranger.serveDAV(davPrefix, webdav.Dir(stranger.root), nil)
	result := probe(t, stranger.config)
	assert.Equal(t, health.Warn, result.Status)
	assert.Contains(t, result.Remedy, "user id")
}
