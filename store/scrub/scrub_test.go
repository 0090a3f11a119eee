package scrub_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/store/scrub"
)

func knowing(values ...string) *scrub.Scrubber {
	s := scrub.New()
	s.Add(values...)
	return s
}

func draw(r *rand.Rand, n int, pieces ...string) string {
	var text strings.Builder
	for range n {
		text.WriteString(pieces[r.IntN(len(pieces))])
	}
	return text.String()
}

func inner(quoted string) string { return quoted[1 : len(quoted)-1] }

func asJSON(v any) string {
	encoded, _ := json.Marshal(v)
	return string(encoded)
}

func TestEveryFormOfAValueIsMasked(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	escape := regexp.MustCompile(`%..`)
	for range 300 {
		value := "k" + draw(r, 5+r.IntN(30), strings.Split("aZ09 +/%&<>\"'\\\n\x01\x7fü\u2028😀?~=", "")...) + "z"
		s := knowing(value)
		var ascii string
		for _, unit := range utf16.Encode([]rune(value)) {
			ascii += fmt.Sprintf(`\u%04X`, unit)
		}
		for _, form := range []string{
			value, url.QueryEscape(value), url.PathEscape(value), escape.ReplaceAllStringFunc(url.QueryEscape(value), strings.ToLower),
			strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), inner(asJSON(value)), ascii,
			strings.ReplaceAll(inner(asJSON(value)), "/", `\/`), strings.ReplaceAll(inner(asJSON(value)), `\u003c`, "<"),
			inner(strconv.Quote(value)), inner(strconv.QuoteToASCII(value)), inner(strconv.Quote(inner(asJSON(value)))), html.EscapeString(value),
		} {
			require.Equal(t, "a=[secret];", s.Scrub("a="+form+";"), "%q as %q", value, form)
		}
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			for _, user := range []string{"", "a:", "bob:"} {
				basic := func(value string) string { return alphabet.EncodeToString([]byte(user + value + " and more")) }
				encoded := basic(value)
				first, last := 8*len(user)/6, (8*len(user+value)+5)/6
				require.Equal(t, encoded[:first]+scrub.Mask+encoded[last:], s.Scrub(encoded))
				require.Contains(t, s.Scrub(url.QueryEscape(encoded)), scrub.Mask)
			}
		}
	}
}

func TestHexIsMasked(t *testing.T) {
	const value = "hunter2-Zünd"
	s := knowing(value)
	for _, verb := range []string{"%x", "%X"} {
		assert.Equal(t, "0x41[secret]42", s.Scrub("0x"+fmt.Sprintf(verb, "A"+value+"B")))
	}
}

func wrap(text string, width int, gap string) string {
	var lines []string
	for line := range slices.Chunk([]byte(text), width) {
		lines = append(lines, string(line))
	}
	return strings.Join(lines, gap)
}

func TestAnEncodingThatIsWrappedIsMasked(t *testing.T) {
	const value = "hunter2?>~hunter2-and-a-good-deal-more-than-one-line"
	s := knowing(value)
	for _, encode := range []func([]byte) string{base64.StdEncoding.EncodeToString, base64.RawURLEncoding.EncodeToString, hex.EncodeToString} {
		for _, gap := range []string{"\n", "\r\n", "\n    ", "\n\t", `\n`, `\r\n`, `\n  `} {
			for _, width := range []int{16, 60, 64, 76} {
				for before := range 60 {
					encoded := encode([]byte(strings.Repeat(".", before) + value + strings.Repeat(".", before%7*10)))
					text := "data: " + wrap(encoded, width, gap) + gap + "# end"
					got := s.Scrub(text)
					require.Equal(t, "data: "+s.Scrub(encoded)+"# end", strings.ReplaceAll(got, gap, ""), "%q", text)
					require.True(t, strings.HasSuffix(got, gap+"# end"), "%q", text)
					require.True(t, s.Knows(text))
				}
			}
		}
	}
	file := func(content string) string {
		return asJSON(map[string]string{"content": wrap(base64.StdEncoding.EncodeToString([]byte(content)), 60, "\n") + "\n"})
	}
	assert.JSONEq(t, `{"content":"a2V5[secret]==\n"}`, s.Scrub(file("key"+value)))
	assert.Equal(t, file("key"+value[1:]), s.Scrub(file("key"+value[1:])))
}

func TestShortLinesAreNotJoined(t *testing.T) {
	const text = "the hunter\nhunter went"
	assert.Equal(t, text, knowing("hunterhunter").Scrub(text))
}

func TestLogLines(t *testing.T) {
	const value = "pa\"ss\x1b\xffword"
	var out strings.Builder
	w := knowing(value).Writer(&out)
	slog.New(slog.NewTextHandler(w, nil)).Info("m", "key", value)
	slog.New(slog.NewJSONHandler(w, nil)).Info("m", "key", value)
	assert.Contains(t, out.String(), `key="[secret]"`)
	assert.Contains(t, out.String(), `"key":"[secret]"`)
}

func TestOverlapsLeaveNoPiece(t *testing.T) {
	s := knowing("abcdefgh", "efghijkl", "cdefgh", "xyxyxy")
	assert.Equal(t, "1 [secret] 2 [secret] 3", s.Scrub("1 abcdefghijkl 2 xyxyxyxy 3"))
	const text = "12abcdefgh34"
	for cut := 3; cut < 10; cut++ {
		assert.Equal(t, "12[secret]", s.Cut(text, 0, cut))
		assert.Equal(t, "[secret]34", s.Cut(text, cut, len(text)))
	}
	filler := strings.Repeat(".", 100)
	assert.Equal(t, s.Head(filler+"qqqqq"), s.Head(filler+"abcde"), "a right guess looks like a wrong one")
}

func TestShapes(t *testing.T) {
	body := func(n int) string { return strings.Repeat("a1B2c3D4e5", 20)[:n] }
	pem := "-----BEGIN RSA PRIVATE KEY-----\n" + body(64) + "\n" + body(20)
	for _, key := range []string{
		"sk-" + body(48), "sk-proj-" + body(40) + "_-" + body(60), "sk-or-v1-" + body(64), "sk-ant-api03-" + body(95),
		"ghp_" + body(36), "github_pat_" + body(22) + "_" + body(59), "glpat-" + body(20), "xoxb-" + "1234567890-1234567890-" + body(24),
		"AKIA" + strings.ToUpper(body(16)), "AIza" + body(35), "sk_live_" + body(24), "123456789:AA" + body(33),
		"AGE-SECRET-KEY-1" + strings.ToUpper(body(58)), "eyJ" + body(30) + ".eyJ" + body(40) + "." + body(43),
		pem, pem + "==\n-----END RSA PRIVATE KEY-----",
	} {
		assert.Equal(t, "key=[secret]. Next", scrub.New().Scrub("key="+key+". Next"))
		assert.Equal(t, `["a\n[secret]"]`, scrub.New().Scrub(asJSON([]string{"a\n" + key})))
	}
	assert.Equal(t, "/bot[secret]/getMe", scrub.New().Scrub("/bot123456789:AA"+body(33)+"/getMe"))
}

const clean = `550e8400-e29b-41d4-a716-446655440000 1234567:AA0E8400-E29B-41D4-A716-446655440000 da39a3ee5e6b4b0d3255bfef95601890afd80709
sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 aobEdbYhXfu5hkeqG AKIAQ2W3E4R5T6Y7 ASIAQ2W3E4R5
task-management-framework-notes sk-learn-compatible-estimators-and-pipelines-guide {{secret:github}} [secret] 100% a%20b \n \u12 &amp; &#x
"-----BEGIN PRIVATE KEY-----" and "-----END PRIVATE KEY-----" grün` + "\x00\xff"

func TestCleanTextIsUntouchedAndFree(t *testing.T) {
	s := knowing("hunter2-hunter2", "secret", "short")
	assert.Equal(t, clean+"short", s.Scrub(clean+"short"))
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		s.Add("hunter2-hunter2")
		s.Scrub(clean)
	}))
	s.Add("management")
	assert.Contains(t, s.Scrub(clean), "task-[secret]-framework")
}

func TestJSONKeepsItsStructure(t *testing.T) {
	s := knowing("12345678", "nabcdef", `tail12\`, `left","right`)
	assert.Equal(t, `{"pin":"[secret]","a":"x[secret]","b":"[secret]y","c":["[secret]","[secret]"]}`,
		s.Scrub(`{"pin":123456789,"a":"x\nabcdef","b":"tail12\"y","c":["left","right"]}`))
}

func checkInvariants(t *testing.T, value, text string) {
	const ownWords = `"[secret]" {{secret:`
	s := knowing(value)
	got := s.Scrub(text)
	require.Equal(t, got, s.Scrub(got), "%q in %q", value, text)
	if len(value) >= scrub.MinLength && !strings.Contains(ownWords, value) {
		require.NotContains(t, got, value)
	}
	if utf8.ValidString(text) {
		require.True(t, utf8.ValidString(got), "%q in %q", value, text)
	}
	if json.Valid([]byte(text)) && strings.ContainsAny(text, `{["`) {
		require.True(t, json.Valid([]byte(got)), "%q in %q", value, text)
	}
}

func TestInvariantsHoldForAnySliceOfTheText(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	pieces := []string{"a", "n", "abcdefghijklmnop", "1", `\`, `"`, "ü", "😀", "\n", "<", "%41", "&lt;", "]", scrub.Mask, "a\x00b\x00c\x00", "000000 61 "}
	for range 3000 {
		text := draw(r, 30, pieces...)
		if r.IntN(2) == 0 {
			text = asJSON([]any{text, r.Int64(), true, [][][]int{{{}}}, map[string]any{draw(r, 3, pieces...): nil}})
		}
		start := r.IntN(len(text) - 12)
		checkInvariants(t, text[start:start+6+r.IntN(6)], text)
	}
}

func FuzzScrub(f *testing.F) {
	f.Add("hunter2", clean+"hunter2")
	f.Add("]aaaaaa", "]"+strings.Repeat("a", 100))
	f.Add("[[[]]]", "[[[[]]]]")
	f.Add("\xbcnabcd", `{"a":"ünabcd\ud83d\ude00"}`)
	f.Fuzz(checkInvariants)
}

// BenchmarkScrub should show the same throughput at both sizes, for each kind of text.
func BenchmarkScrub(b *testing.B) {
	s := knowing("hunter2-hunter2", strings.Repeat("a", 1000)+"b", "cccccc")
	for name, unit := range map[string]string{
		"clean": clean, "secrets": "x hunter2%2Dhunter2 ", "near": "a", "overlap": "c", "escapes": `%\&#`,
		"prefixes": "sk-or-", "jwt": "eyJ-", "pem": "-----BEGIN PRIVATE KEY----- ", "bot": "1%3AAA",
		"utf16": "l\x00o\x00g\x00 \x00", "runs": "a\x00b\x00c\x00d\x00e\x00f\x00..", "zeros": "\x00", "dump": "000000 61 61 61\n",
		"prose": "The disk on the second host is nearly full, so the job was stopped.\n", "wrapped": strings.Repeat("aGVsbG8g", 8) + "\n",
	} {
		for _, size := range []int{100_000, 1_000_000} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				b.ReportAllocs()
				for b.Loop() {
					s.Scrub(text)
				}
			})
		}
	}
}
