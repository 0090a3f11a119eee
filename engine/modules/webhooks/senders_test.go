package webhooks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "countersign/engine/internal/enginetest"
	"countersign/store/scrub"
)

// signingKey is a secret that every kind takes.
var signingKey = "whsec_" + base64.StdEncoding.EncodeToString([]byte(token))

func mac(key, content string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(content))
	return h.Sum(nil)
}

// A proof returns the headers with which a sender that knows the secret sends a body at a time.
type proof func(secret, body string, at time.Time) []string

func asBearer(secret, _ string, _ time.Time) []string {
	return []string{"Authorization", "bearer " + secret}
}

func asBasic(secret, _ string, _ time.Time) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+secret))}
}

func asHexIn(header, prefix string) proof {
	return func(secret, body string, _ time.Time) []string {
		return []string{header, prefix + hex.EncodeToString(mac(secret, body)), "X-GitHub-Event", "push"}
	}
}

func asGrafanaWithTime(secret, body string, at time.Time) []string {
	stamp := fmt.Sprint(at.Unix())
	return []string{"X-Grafana-Alerting-Timestamp", stamp, "X-Grafana-Alerting-Signature", hex.EncodeToString(mac(secret, stamp+":"+body))}
}

func asStandard(secret, body string, at time.Time) []string {
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	signature := base64.StdEncoding.EncodeToString(mac(string(key), fmt.Sprint("msg_1.", at.Unix(), ".", body)))
	return []string{"webhook-id", "msg_1", "webhook-timestamp", fmt.Sprint(at.Unix()), "webhook-signature", "v1,AAAA v1," + signature}
}

const push = `{"ref":"refs/heads/main","repository":{"full_name":"team/shop","html_url":"https://forge.example/team/shop","keys_url":"https://api.example/keys"}}`

func TestEachSenderIsAuthenticatedItsOwnWay(t *testing.T) {
	gitlabPush := `{"object_kind":"push","ref":"refs/heads/main","project":{"path_with_namespace":"team/shop"}}`
	for name, c := range map[string]struct {
		kind, body, title string
		prove             proof
		signed, timed     bool
	}{
		"Alertmanager":          {"alertmanager", firing, "CheckoutErrors", asBearer, false, false},
		"Alertmanager, basic":   {"alertmanager", firing, "CheckoutErrors", asBasic, false, false},
		"Grafana, token":        {"grafana", firing, "CheckoutErrors", asBearer, false, false},
		"Grafana, signed":       {"grafana", firing, "CheckoutErrors", asHexIn("X-Grafana-Alerting-Signature", ""), true, false},
		"Grafana, signed, time": {"grafana", firing, "CheckoutErrors", asGrafanaWithTime, true, true},
		"GitHub":                {"github", push, "team/shop: push refs/heads/main", asHexIn("X-Hub-Signature-256", "sha256="), true, false},
		"GitHub, as a form":     {"github", "payload=" + url.QueryEscape(push), "team/shop: push refs/heads/main", asHexIn("X-Hub-Signature-256", "sha256="), true, false},
		"Gitea":                 {"gitea", push, "team/shop: push refs/heads/main", asHexIn("X-Gitea-Signature", ""), true, false},
		"GitLab, token": {"gitlab", gitlabPush, "team/shop: push refs/heads/main",
			func(secret, _ string, _ time.Time) []string { return []string{"X-Gitlab-Token", secret} }, false, false},
		"GitLab, signed":    {"gitlab", gitlabPush, "team/shop: push refs/heads/main", asStandard, true, true},
		"Standard Webhooks": {"standard", `{"type":"invoice.failed"}`, "invoice.failed", asStandard, true, true},
		"JSON":              {"json", `[1, 2]`, "json", asBearer, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, strings.Replace(hookOf(c.kind), token, signingKey, 1), func(w *world) {
				post := func(body string, headers ...string) reply {
					defer synctest.Wait()
					return w.send(http.MethodPost, "/webhooks/"+c.kind, body, headers...)
				}
				refused := map[string]reply{
					"no token or signature":       post(c.body),
					"token or signature is wrong": post(c.body, c.prove("whsec_b3RoZXI=", c.body, time.Now())...),
				}
				if c.signed {
					refused["signature is wrong"] = post(c.body+" ", c.prove(signingKey, c.body, time.Now())...)
					refused["is wrong"] = post(c.body, c.prove("", c.body, time.Now())...)
				}
				if c.timed {
					refused["more than 5 minutes"] = post(c.body, c.prove(signingKey, c.body, time.Now().Add(-6*time.Minute))...)
				}
				for cause, got := range refused {
					assert.Equal(t, http.StatusUnauthorized, got.Status, cause)
					assert.Contains(t, got.Error, cause)
					assert.Equal(t, 1, strings.Count(w.Transcript(DM(Alice)), cause), cause)
				}
				require.Zero(t, w.CountRows("tasks"))

				assert.Equal(t, started, post(c.body, c.prove(signingKey, c.body, time.Now())...).Outcome)
				assert.Equal(t, c.title, w.Task("t1").Title)
				assert.Equal(t, receipt{Outcome: repeated, Task: "t1"}, post(c.body, c.prove(signingKey, c.body, time.Now())...).receipt)
			})
		})
	}
}

func TestAForgesDelivery(t *testing.T) {
	inWorld(t, hookOf("github", `when = { event = "push" }`), func(w *world) {
		w.answerAtOnce()
		post := func(event, id string) reply {
			defer synctest.Wait()
			return w.send(http.MethodPost, "/webhooks/github/", push,
				"X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac(token, push)), "X-GitHub-Event", event, "X-GitHub-Delivery", id)
		}
		assert.Equal(t, http.StatusUnauthorized, w.deliver("github", push).Status, "a token is no signature")
		assert.Equal(t, []outcome{ignored, ignored, started}, []outcome{post("ping", "1").Outcome, post("create", "2").Outcome, post("push", "3").Outcome})
		assert.Contains(t, w.LastInput(), "https://forge.example/team/shop")
		assert.NotContains(t, w.LastInput(), "keys_url")
		w.Wait(Day)
		assert.Equal(t, repeated, post("push", "4").Outcome, "the id is not signed, so a replay could change it")
	})
}

func TestARefusalIsClearAndToldOncePerCause(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		for range 3 {
			for _, c := range []struct {
				webhook, body, cause string
				status               int
			}{
				{"alerts", `PLANTED`, "not one JSON value", http.StatusBadRequest},
				{"alerts", firing + firing, "not one JSON value", http.StatusBadRequest},
				{"alerts", "", "not one JSON value", http.StatusBadRequest},
				{"alerts", `{"text":"PLANTED"}`, "lacks the `status` and `alerts`", http.StatusBadRequest},
				{"alerts", strings.Repeat(" ", maxBodyBytes) + firing, "over 2 MiB", http.StatusRequestEntityTooLarge},
				{"PLANTED", firing, "names no webhook", http.StatusNotFound},
			} {
				got := w.deliver(c.webhook, c.body)
				assert.Equal(t, c.status, got.Status)
				assert.Contains(t, got.Error, c.cause)
				assert.Equal(t, 1, strings.Count(w.Transcript(DM(Alice)), c.cause), c.cause)
			}
			w.Crash(time.Hour)
		}
		assert.NotContains(t, w.Transcript(DM(Alice)), "PLANTED")
		assert.Equal(t, http.StatusMethodNotAllowed, w.send(http.MethodGet, "/webhooks/alerts", "").Status)
		assert.Equal(t, http.StatusNotFound, w.send(http.MethodGet, "/api/v1/tasks", "").Status)

		state := func() string {
			s, err := configOf(w.Settings().Tables)["alerts"].state(w.DB, "ops", nil)
			require.NoError(t, err)
			return s.State
		}
		assert.Equal(t, "degraded", state())
		w.deliver("alerts", firing)
		assert.Equal(t, "ok", state())

		w.Wait(quietPeriod)
		assert.Contains(t, w.Hear(DM(Alice), func() { w.deliver("alerts", "") }), "not one JSON value")
	})
}

func TestTheRateHasALimitThatStrangersCannotUseUp(t *testing.T) {
	inWorld(t, alertsHook+"[ingress]\nper_minute = 5", func(w *world) {
		for range 100 {
			w.send(http.MethodPost, "/webhooks/alerts", firing)
		}
		for range 5 {
			assert.Less(t, w.deliver("alerts", firing).Status, 300)
		}
		assert.Equal(t, http.StatusTooManyRequests, w.deliver("alerts", firing).Status)
		assert.Contains(t, w.Transcript(DM(Alice)), "faster than ingress.per_minute")
		w.Wait(15 * time.Second)
		assert.Equal(t, http.StatusOK, w.deliver("alerts", firing).Status)
	})
}

func TestALargeGroupShowsItsFiringAlertsFirst(t *testing.T) {
	inWorld(t, alertsHook, func(w *world) {
		var alerts []alert
		for n := range 1000 {
			alerts = append(alerts, alert{service: fmt.Sprint("old", n), status: "resolved"})
		}
		w.deliver("alerts", group("Down", append(alerts, alert{service: "checkout"})...))
		assert.Contains(t, w.Task("t1").Event.Payload, `"service":"checkout"`)
		assert.Contains(t, w.Task("t1").Event.Payload, `"alertsNotShown":981`)
	})
}

func FuzzRead(f *testing.F) {
	for _, body := range []string{firing, isResolved, push, "payload=%7B%7D", "\ufeff[]", `{"status":1,"alerts":[1,null,{"labels":[]}]}`} {
		f.Add([]byte(body))
	}
	var config string
	for _, kind := range kindNames() {
		config += hookOf(kind)
	}
	tables, err := parse(config)
	require.NoError(f, err)
	secrets := scrub.New()
	secrets.Add(Secret)
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, hook := range configOf(tables) {
			d, err := hook.read(request{header: http.Header{}, body: body}, secrets, time.UTC)
			if err != nil {
				require.ErrorAs(t, err, new(*trouble))
				continue
			}
			assert.NotEmpty(t, d.Title)
			assert.NotContains(t, d.Title+d.About, "\n")
			assert.NotContains(t, encode(d), Secret)
			assert.Less(t, len(d.Payload), maxPayloadBytes+1000)
		}
	})
}
